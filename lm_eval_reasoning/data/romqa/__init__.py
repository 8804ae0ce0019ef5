"""RoMQA (Zhong, Shi, Yih and Zettlemoyer, 2022): its archive, its folder and its records."""

from lm_eval_reasoning.data.romqa.files import ARCHIVE, Setting, file_name, find_in_folder, unpack

__all__ = ["ARCHIVE", "Setting", "file_name", "find_in_folder", "unpack"]
