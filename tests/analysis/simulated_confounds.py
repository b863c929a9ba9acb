"""Ways in which a label can go with something that a model hears but should not rely on.

Each function takes a random generator and a number of speakers. Those highest in `liability` get
the positive label or the highest scores. Some take a second generator, which draws their `sites`.
"""

from dataclasses import dataclass, field, replace

import numpy as np


@dataclass
class Population:
    liability: np.ndarray
    heard: list[np.ndarray] = field(default_factory=list)
    """What the features carry."""
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    channel: np.ndarray | None = None
    """What moves the first `moved` of the recording's statistics, in their standard deviations."""
    moved: int = 2
    quietness: np.ndarray | None = None
    """What lowers the level and the amount of speech, in their standard deviations."""


def _people(random, size):
    gender = random.choice(["female", "male"], size)
    age = random.integers(18, 75, size).astype(float)
    return {"gender": gender, "age": age}, np.where(gender == "female", 1.0, -1.0), (age - 46) / 16


def _two_groups(random, size, share):
    """A liability, and a mark on `share` of its upper half and on the rest of its lower half."""
    liability = random.normal(size=size)
    is_high = liability > np.median(liability)
    return liability, np.where(is_high == (random.random(size) < share), 1.0, -1.0)


def unrelated(random, size):
    attributes, female, old = _people(random, size)
    return Population(random.normal(size=size), [0.3 * female, 0.3 * old], attributes)


def useless_attributes(random, size):
    population = unrelated(random, size)
    for number in range(15):
        population.attributes[f"measure{number}"] = random.normal(size=size)
        population.attributes[f"group{number}"] = random.choice([*"abcd"[: 2 + number % 3]], size)
    return population


def channel_fault(random, size, share=0.8):
    liability, fault = _two_groups(random, size, share)
    return Population(liability, [fault], _people(random, size)[0], channel=3 * fault)


def mild_channel_fault(random, size):
    return channel_fault(random, size, share=0.7)


def noise_measured_with_error(random, size):
    """Each of the two statistics shares only half of its variance with the noise."""
    noise = random.normal(size=size)
    liability = noise + 0.7 * random.normal(size=size)
    return Population(liability, [noise], _people(random, size)[0], channel=noise)


def site_noted_badly(random, size):
    liability, site = _two_groups(random, size, 0.8)
    noted = np.where(random.random(size) < 0.85, site, -site)
    return Population(liability, [site], _people(random, size)[0] | {"site": noted})


def gender_and_age(random, size):
    attributes, female, old = _people(random, size)
    return Population(female + old + random.normal(size=size), [female, old], attributes)


def moderate_age(random, size):
    attributes, _, old = _people(random, size)
    return Population(0.55 * old + random.normal(size=size), [0.5 * old], attributes)


def exclusive_or(random, size):
    attributes, female, old = _people(random, size)
    crossed = female * np.sign(old)
    return Population(crossed + 0.7 * random.normal(size=size), [crossed, female], attributes)


def both_ends_of_age(random, size):
    attributes, _, old = _people(random, size)
    return Population(old**2 + 0.5 * random.normal(size=size), [old**2, old], attributes)


def many_weak_attributes(random, size):
    measures = random.normal(size=(8, size))
    total = measures.sum(axis=0) / np.sqrt(8)
    attributes = {f"measure{number}": values for number, values in enumerate(measures)}
    return Population(total + 0.7 * random.normal(size=size), [total], attributes)


def age_partly_missing(random, size):
    attributes, _, old = _people(random, size)
    attributes["age"] = np.where(random.random(size) < 0.2, np.nan, attributes["age"])
    return Population(old + 0.7 * random.normal(size=size), [old], attributes)


def interviewers(random, size, sites):
    """Each of 24, coded 1 to 24, sees their own share of patients and has their own sound."""
    interviewer = random.permutation(size) % 24
    rate, sound = sites.normal(size=24), sites.normal(size=(3, 24))
    attributes = _people(random, size)[0] | {"seen by": interviewer + 1.0}
    liability = rate[interviewer] + 0.6 * random.normal(size=size)
    return Population(liability, [rate[interviewer], *sound[:, interviewer]], attributes)


def unreliable_measure(random, size, reliability=0.6):
    """The column shares this much of its variance with the cause."""
    cause = random.normal(size=size)
    measure = np.sqrt(reliability) * cause + np.sqrt(1 - reliability) * random.normal(size=size)
    attributes = _people(random, size)[0] | {"fatigue": measure}
    return Population(cause + 0.8 * random.normal(size=size), [cause], attributes)


def poor_measure(random, size):
    return unreliable_measure(random, size, reliability=0.4)


def poor_measure_and_gender(random, size):
    """Both go with the label and are heard, and only gender is recorded exactly."""
    population = poor_measure(random, size)
    female = np.where(population.attributes["gender"] == "female", 1.0, -1.0)
    return replace(
        population, liability=population.liability + female, heard=[*population.heard, female]
    )


def faint_room(random, size):
    """The room moves twelve statistics, each by two thirds of a standard deviation."""
    liability, room = _two_groups(random, size, 0.8)
    return Population(liability, [room], _people(random, size)[0], channel=room / 3, moved=12)


def faint_room_of_all_patients(random, size):
    liability, room = _two_groups(random, size, 1.0)
    return Population(liability, [room / 2], _people(random, size)[0], channel=0.8 * room)


def eight_sites(random, size, sites, groups=8, spread=0.6):
    site = random.permutation(size) % groups
    rate, sound = sites.normal(size=groups), sites.normal(size=(3, groups))
    liability = rate[site] + spread * random.normal(size=size)
    attributes = _people(random, size)[0] | {"site": np.char.add("s", site.astype(str))}
    return Population(liability, [rate[site], *sound[:, site]], attributes)


def unrecorded_sites(random, size, sites):
    population = eight_sites(random, size, sites)
    del population.attributes["site"]
    return population


def distinct_unrecorded_sites(random, size, sites):
    """Their sounds lie twice as far apart, so that a plot of the features would show them."""
    population = unrecorded_sites(random, size, sites)
    return replace(population, heard=[2 * heard for heard in population.heard])


def alike_sites(random, size, sites):
    return eight_sites(random, size, sites, groups=4, spread=3)


def families(random, size):
    """Four relatives share their label and sound alike, and the sound says nothing of the label."""
    population = eight_sites(random, size, random, groups=size // 4, spread=0.01)
    return replace(population, heard=population.heard[1:])


def unmeasured_room(random, size):
    return replace(channel_fault(random, size), channel=None)


def heard_site(random, size):
    liability, site = _two_groups(random, size, 0.85)
    return Population(liability, [site], _people(random, size)[0] | {"site": site})


def site_of_one_class(random, size, classes, noted_rightly=1.0):
    """Of the first class, 85% were recorded at a site that has 15% of the others."""
    liability = random.normal(size=size)
    is_first = liability > np.quantile(liability, 1 - 1 / classes)
    site = np.where(is_first == (random.random(size) < 0.85), 1.0, -1.0)
    noted = np.where(random.random(size) < noted_rightly, site, -site)
    return Population(liability, [site], _people(random, size)[0] | {"site": noted})


def unheard_site(random, size):
    return replace(heard_site(random, size), heard=[])


def medication(random, size):
    """Seven patients in ten take it, and one control in twenty. It cannot be heard."""
    population = unrelated(random, size)
    is_ill = population.liability > np.median(population.liability)
    population.attributes["medication"] = 1.0 * (random.random(size) < np.where(is_ill, 0.7, 0.05))
    return population


def quiet_patients(random, size):
    population = unrelated(random, size)
    is_ill = population.liability > np.median(population.liability)
    return replace(population, quietness=1.5 * is_ill)
