"""The stored formats. Nothing else in the library knows an old one."""
