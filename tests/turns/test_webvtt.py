import pytest

from voxscreen.errors import BadInput
from voxscreen.turns import read_turns

TEAMS = """WEBVTT - visit 3
Kind: captions

STYLE
::cue(v[voice="Ann & Bo"]) { color: lime }

NOTE --> checked by
<v Ann &amp; Bo> nobody

8f2c/7-0
00:01.000 --> 00:05.500 align:start position:10%
<v.loud.first Ann &amp; Bo>Some <i>words</i>,
and more.</v>

00:05.000 --> 00:10.000
<v Ann &amp; Bo>Yes.</v> <v Doctor>Go on.</v>

00:10.000 --> 00:11.000
Ann &amp; Bo: is what the door says.

00:11.000 --> 00:12.000
And you? <v Ann &amp; Bo>Fine.

00:12.000 --> 00:13.000
<v>Hm.
01:00:00.000-->01:00:02.000
- <v Ann&nbsp;&amp; Bo>left --> right
"""
ZOOM = """WEBVTT

1
00:00:01.000 --> 00:00:05.000
Rossi, Anna: At 10:30 I said: no.
And then: nothing.

2
00:00:05.000 --> 00:00:06.000
and so on

3
00:00:06.000 --> 00:00:07.000
Doctor: Rossi, Anna: is that you?

4
00:00:07.000 --> 00:00:08.000
- Rossi, Anna: Yes.
- Doctor: Good.

5
00:00:08.000 --> 00:00:09.000

6
00:00:09,000 --> 00:00:10,000
Rossi, Anna:
Thanks.
"""


@pytest.mark.parametrize(
    ("text", "label", "turns"),
    [(TEAMS, "Ann & Bo", [(1, 5), (3600, 3602)]), (ZOOM, "Rossi, Anna", [(1, 5), (9, 10)])],
    ids=["teams", "zoom"],
)
def test_only_cues_in_which_the_patient_alone_speaks_are_turns(text, label, turns):
    assert read_turns(text.encode(), patient_label=label) == turns


@pytest.mark.parametrize(
    ("cue", "cause"),
    [
        ("00:09.000 --> 00:05.000\npatient: yes", "line 3: the turn ends at 5 s"),
        ("00:01.000 --> 99999:00:00.000\npatient: yes", "line 3: end is .* over a week"),
        ("1\ninf --> nan\npatient: yes", "line 4: start must be a number"),
        ("00:01.000 -->\npatient: yes", "line 3: end must be a number"),
        ("00:01.000 -> 00:05.000\npatient: yes", "line 3: the cue has no times"),
        ("00:01.000 --> 00:05.000\nyes", "names no speaker"),
        ("", "names no speaker"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(cue, cause):
    with pytest.raises(BadInput, match=cause):
        read_turns(f"WEBVTT\n\n{cue}\n".encode())
