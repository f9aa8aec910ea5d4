"""Small things that every part of the library uses: arrays, records, notices and progress."""
