import pytest

from voxscreen.errors import BadInput
from voxscreen.turns import read_turns


@pytest.mark.parametrize(
    "text",
    [
        "start,end,speaker\n0,1.5,clinician\n2,61.5,patient\n70,80,patient\n",
        "Visit 3\r\n\r\nSpeaker;Start (s);End (s)\r\nPATIENT;70;80\r\n;;\r\n Patient ;2,0;61,5\r\n",
        "start_time\tstop_time\tspeaker\tvalue\n2\t61.5\tParticipant\tyes, well\n70\t80\tParticipant\tno\n",
        "start,end,speaker\n0:02,1:01.5,patient\n00:01:10,00:01:20,patient\n",
        "2.000\t61.500\tpatient\n70.000\t80.000\tpatient\n",
        ";; a comment\nSPEAKER a 1 2 59.5 <NA> <NA> patient <NA> <NA>\nSPEAKER\ta 1 70 10 <NA> <NA> Patient <NA>\n",
        "start,end,speaker\n2,40,patient\n30,65,patient\n61.5,70,doctor\n70,80,patient\n",
        "2.000\t61.500\tpatient\n\\\t100.0\t4000.0\n70.000\t80.000\tpatient\n",
        "0:02,1:01.5,\u200bPatient:,\n1:10,1:20,\uff50\uff41\uff54\uff49\uff45\uff4e\uff54.,\n",
        "start,end,speaker\n0,1,parent\n1,2,Pat\n2,61.5,patient\n62,70,Dr P. Rossi\n70,80,patient\n",
    ],
    ids=["clean", "sheet", "daic", "clock", "audacity", "rttm", "overlaps", "frequencies", "typed", "family"],
)
def test_turns_read_the_same_in_every_form(text):
    assert read_turns(text.encode()) == [(2, 61.5), (70, 80)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end,speaker\n0,5,SPEAKER_00\n5,9,SPEAKER_01\n", "it names `SPEAKER_00`, `SPEAKER_01`.*patient_label"),
        ("start,end,speaker\n9,5,patient\n", "line 2: the turn ends at 5 s, before"),
        ("start,end,speaker\n-1,5,patient\n", "negative"),
        ("start,end,speaker\nnan,5,patient\n", "start must be a number"),
        ("start,end,speaker\n1,5,patient\n6,7,\n", "line 3: the turn has no speaker"),
        ("start,end,speaker\n1,5,3,2,patient\n", "more cells than columns"),
        ("SPEAKER a 1 0 5 - - patient -\nSPEAKER b 1 0 5 - - patient -\n", "several recordings"),
        (
            "start,end,speaker\n1,5,participant\n6,70,participant 2\n",
            "`participant 2` may be the patient too.*patient_label",
        ),
        ("1,5,patient\n6,70,Patient (crying)\n", "may be the patient"),
        ("1,5,patient\n6,70,the_patient\n", "may be the patient"),
        ("1,5,patient\n6,70,Patient's mother\n", "it names `patient`, `Patient's mother`"),
        ("SPEAKER a 1 0 5 - - patient -\nSPEAKER a 1 1e308 1e308 - - patient -\n", "line 2: start is 1e.308 s"),
        ("SPEAKER a 1 0 1e308 - - patient -\n", "line 1: duration is"),
        ("SPEAKER a 1 inf nan - - patient -\n", "line 1: start must be a number"),
        ("1,5,patient\ninf,inf,patient\n", "line 2: start must be a number"),
        ("start,end,speaker\n1,5,patient\n6,1e12,nurse\n", "line 3: end is"),
        ("1,5,patient\n\n\n9,6,patient\n", "line 4: the turn ends"),
        ("1,5,patient\nn/a,9,patient\n", "line 2: start must be a number"),
        ("", "no header row"),
    ],
)
def test_turns_that_cannot_be_trusted_are_refused_with_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        read_turns(text.encode())
