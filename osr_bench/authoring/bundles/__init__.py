"""Write the folder that lets a reader repeat a paper's runs, and repeat the runs of such a folder.

Read `writing.write` and `repetition.repeat` first.
"""
