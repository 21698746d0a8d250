"""Fixed sets of words that the command line lists, and so needs before any library has loaded."""

from typing import Literal

PatientSpeech = Literal["auto", "all", "left", "right"]
Role = Literal["auditor", "reader", "clinician", "admin"]  # from reader on, each may do all that those before may
Sex = Literal["female", "male", "other"]

_LANGUAGES = """
af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht hu hy id is it
ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd si sk sl sn
so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh
"""
LANGUAGES = tuple(_LANGUAGES.split())
"""Whisper's codes."""
