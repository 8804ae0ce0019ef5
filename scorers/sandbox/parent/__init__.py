"""The processes that run programs: a warm parent, a supervisor a core, and a child a program.

This package is started on its own, so that nothing of the evaluation is in its memory. It imports
only itself and the standard library, apart from the libraries that it warms for the programs.
"""
