"""Fixed sets of words that the command line lists, and so needs before any library has loaded."""

from typing import Literal

PatientSpeech = Literal["auto", "all", "left", "right"]
Role = Literal["reader", "clinician", "admin"]  # each may do all that the ones before it may
