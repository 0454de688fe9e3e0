"""Text as people write it, in any language: words, numbers, dates, times and names.

Start with `words.py`, which has the normalizers and word splitters that everything else uses. The
word lists are data, in `word_lists.toml`. All other knowledge of languages comes from Unicode's
CLDR data, through `locales.py`. `codes.py` knows the names of units, currencies and countries.

- `spelling.py` compares two names, and suggests a known name for a misspelled one.
- `numbers.py`, `dates.py` and `times.py` each have strict `read_...` functions for a text that is
  exactly one value, and a `find_...` function that searches running text.
- `passage.py` and `claims.py` answer the question "does this text state this value?".
- `parts.py` finds and replaces a name inside a template.
"""
