"""Detecting the columns of a table that may identify a person."""

import re

from mammotex.data.tables import normalize_column_name

# Matched anywhere in a normalized column name. Free text and paths often contain a name too.
_PERSONAL_SUBSTRING = re.compile(
    "surname|forename|firstname|lastname|fullname|givenname|familyname|maiden|initials|birth|"
    "address|street|postcode|postal|zipcode|phone|email|accession|passport|insurance|"
    "socialsecurity|medicalrecord|hospitalnumber|hospitalno|radiologist|radiographer|physician|"
    "doctor|technologist|technician|operator|reader|rater|comment|remark|filename|filepath"
)
# Too short to match as substrings, so matched only as complete words.
_PERSONAL_WORDS = {"dob", "mrn", "nhs", "ssn", "empi", "zip", "note", "notes", "file", "path"}
_PERSON_NOUNS = {"patient", "woman", "subject", "participant", "person"}
_IDENTIFIER_WORD = re.compile(r".*names?|naam|nom|prénom|nombre|nome|apellidos?|id|uid|identifier")
_NON_PERSON_SUBSTRING = re.compile(
    "site|scanner|machine|device|model|manufacturer|vendor|station|hospital|clinic|cent(re|er)|"
    "institution|unit|cohort|group|dataset|batch|fold"
)


def is_personal_column(column: str) -> bool:
    """Return whether the name `column` implies values that reports must not show.

    `PatientName`, `MRN` and `reader` are personal; `age`, `site_id` and `scanner name` are not.
    """
    name = normalize_column_name(column)
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).casefold())
    if _PERSONAL_SUBSTRING.search(name) or _PERSONAL_WORDS.intersection(words):
        return True
    if re.sub(r"(id|no|number|code)$", "", name) in _PERSON_NOUNS:
        return True
    return any(map(_IDENTIFIER_WORD.fullmatch, words)) and not _NON_PERSON_SUBSTRING.search(name)
