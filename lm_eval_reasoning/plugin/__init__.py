PATCHES: dict[str, str] = {}
apply_patch = print
