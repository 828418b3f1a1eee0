# A regular package, or the `tests` that f1chexbert installs would hide this folder.
