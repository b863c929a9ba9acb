from tests.importers.fuzz import run_case, stocked


def test_damaged_input_gives_a_result_or_a_message(tmp_path):
    shelf = stocked(tmp_path)
    read = [run_case(seed, shelf) for seed in range(300)]
    assert 50 < sum(read) < 250
