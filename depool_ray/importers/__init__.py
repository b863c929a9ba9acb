"""From a user's files to a `Corpus` whose columns are typed. `registry.read_corpus` is the flow.

manifest/    a user's own corpus, listed in a table
named/       the corpora that are known by name
features/    tables of features that were made elsewhere
tables/      reading any table, and the values in it
turn_files/  reading who speaks when
keep, voice_rows             the rows that are used, and those of other voices
people, splits               the options that join ids and give folds
implied, declared, columns   the columns that no table has; each column's role; and its kind
"""
