"""One reader per format, each giving the same plain `records`. `registry` chooses the reader.

manifest/    a user's own corpus, listed in a table
named/       the corpora that are known by name
features/    tables of features that were made elsewhere
tables/      reading any table, and the values in it
turn_files/  reading who speaks when
keep         the rows and examples that the option `keep` chooses
people, visits   who is who, and in which order they came
"""
