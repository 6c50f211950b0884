"""One folder a chapter: ``grid`` turns parameters into specs, ``runs`` a spec into measurements,
``tables`` records into tidy frames, and ``claims`` those into verdicts.
"""

# The one registry. The notebook ``01_capacity`` rests on the folder ``capacity``.
CHAPTERS = (
    "00_primer",
    "cg_tutorial",
    "01_capacity",
    "02_svd",
    "03_attention",
    "04_precision",
    "05_shallow",
    "06_beyond",
    "07_your_data",
)
# These chapters compute in their own process and keep no records. Each names its folder.
WITHOUT_RECORDS = {"cg_tutorial": "studies.cg_tutorial", "07_your_data": "compare"}
STUDY_OF = {name: name.partition("_")[2] for name in CHAPTERS if name not in WITHOUT_RECORDS}
STUDIES = tuple(STUDY_OF.values())
