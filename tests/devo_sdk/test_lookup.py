import gzip
import json
import os
import resource
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from rowmill.devo import DevoSenderException, Lookup, Sender
from tests.devo_sdk.collector import Collector
from tests.support.running import files, write

TRANSCRIPTS = Path(__file__).with_name("transcripts")


@pytest.fixture
def send(con, collector):
    def send(content, escape=False, **options):
        lookup = Lookup("t", con=con, delay=0, escape_quotes=escape, escape_newline=escape)
        lookup.send_csv(write("t.csv", content), **options)
        con.close()
        return collector.messages

    return send


@pytest.fixture
def lookup(con):
    return Lookup("t", con=con, delay=0)


def types_in(message):
    columns = json.loads(message.split("|", 1)[1])
    return [(name, facts["type"]) for column in columns for name, facts in column.items()]


@pytest.mark.parametrize(
    "case", json.loads((TRANSCRIPTS / "cases.json").read_bytes()), ids=lambda case: case["wire"]
)
def test_the_bytes_are_those_of_the_sdk(case, con, collector, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "sender-host")
    lookup = Lookup(con=con, delay=0, **case["Lookup"])
    lookup.lookup_id = "1700000000.123456"
    if "csv" in case:
        assert lookup.send_csv(TRANSCRIPTS / case["csv"], **case["send_csv"]) == case["returned"]
    else:
        lookup.send_headers(event="START", **case["send_headers"])
        for line in case["send_data_line"]:
            lookup.send_data_line(**line)
        lookup.send_headers(event="END", **case["send_headers"])
    con.close()
    assert collector.data == (TRANSCRIPTS / case["wire"]).read_bytes()


@pytest.mark.parametrize("option", ["delete_field", "action_field"])
@pytest.mark.parametrize("word", ["delete", "Delete", " delete", "DELETE"])
def test_an_action_column_left_of_the_key_deletes_by_the_key(send, collector, option, word):
    sent = send(f"op,v,KEY\nadd,a,1\n{word},b,2\n", action="inc", **{option: "op"})
    assert sent[1:3] == ['1,"a"', '2,"b"']
    control = "my.lookup.control.t.INC"
    assert collector.tags == [control, "my.lookup.data.t", "my.lookup.data.t.DELETE", control]


def test_no_action_means_full(send, collector):
    send("KEY,v\n1,a\n", action=None)
    assert collector.tags[0] == "my.lookup.control.t.FULL"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("KEY,v\n1,a\n", {"action": "append"}, "full or inc"),
        ("KEY,op\n1,delete\n", {"delete_field": "op"}, "line 2.*needs the action inc"),
        ("KEY,op\n1,remove\n", {"delete_field": "op", "action": "INC"}, "line 2.*not add or delete"),
        ("KEY,op\n1,delete\n", {"delete_field": "opp", "action": "INC"}, "opp"),
        ('KEY,v\n1,x\n2,"a"",""b"\n', {}, "line 3.*escape_quotes"),
        ('KEY,v\n1,"a\nb"\n', {}, "line 2.*escape_newline"),
        ('KEY,v\n1,"open\n2,b\n3,c\n', {"escape": True}, "line 2"),
        ("KEY,v,w\n1,a,b\n2,a\n3,a,b\n", {}, "line 3"),
        ("KEY,v,w\n1,a,b\n2,a,b\n3\n", {}, "line 4"),
        ("KEY,v\n1,a\n2,a,b\n", {}, "line 3"),
        ("KEY,v\n1,a\n1,b\n", {}, "line 2.*line 3"),
        ("KEY,v\nk,a\n k ,b\n", {}, "line 2.*line 3"),
        ("KEY,v\n1,a\n ,b\n", {}, "line 3.*key is empty"),
        ("KEY,v\n1,2\n2,b\n", {"types": ["int", "int"]}, "line 3"),
        ("KEY,v\n1,2\n", {"types": ["int", "integer"]}, "no type integer"),
        ("KEY,v,KEY\n1,a,2\n", {}, "KEY"),
        ("id,v\n1,a\n", {}, "KEY"),
        ('KEY;v\n1;a\n2;"a,b"\n3;c\n', {}, "delimiter is not ','"),
        ("1,a,b\n", {"has_header": False, "headers": ["KEY", "v"]}, "3 columns, and headers has 2"),
        ("KEY,v\n1,a\n", {"historic_tag": "my app"}, "tag has no spaces"),
        ("KEY,v\n", {}, "no rows"),
        ("KEY,v\na,1\nTotal,1\n", {}, "line 3.*looks like totals"),
        ("a,1\nTotal,1\n", {"headers": "KEY,v"}, "line 2.*looks like totals"),
        ("KEY,v\na,1\nKEY,v\n", {"headers": "KEY,v"}, "line 3.*repeats the header"),
        ('KEY,v\n1,"a\n2,b\n3,c"\n', {"escape": True}, "line 2.*two stray quotes"),
        ("", {}, "empty"),
        (b"KEY,v\n1,caf\xe9\n", {}, "line 2"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_sent(send, con, collector, content, options, message):
    with pytest.raises(DevoSenderException, match=message):
        send(content, **options)
    con.close()
    assert collector.data == b""
    assert files() == ["t.csv"]


def test_a_missing_file_is_an_error(lookup):
    with pytest.raises(DevoSenderException, match=r"absent\.csv"):
        lookup.send_csv("absent.csv")


def test_a_file_name_is_not_a_pattern(lookup):
    write("t1.csv", "KEY\n1\n2\n")
    assert lookup.send_csv(write("t[1].csv", "KEY\n1\n")) == 1


@pytest.mark.parametrize(
    "content",
    ['\ufeffKEY,v\n1,"a,b"\n', 'KEY,v\r\n1,"a,b"\r\n\r\n', 'KEY,v\n\n1," a,b "', 'KEY,v\n1,"a,b"\n1,"a,b"\n'],
)
def test_marks_blank_lines_padding_and_repeated_rows_do_no_harm(send, content):
    headers = '[{"KEY":{"type":"str","key":true}},{"v":{"type":"str"}}]'
    assert send(content) == [f"START|{headers}", '1,"a,b"', f"END|{headers}"]


def test_words_for_nothing_stay_text(send):
    assert send("KEY,v\nNA,null\n#2,N/A\n")[1:-1] == ['"NA","null"', '"#2","N/A"']


@pytest.mark.parametrize(("footer", "sent"), [(1, ['"a",1']), (0, ['"a",1', '"Total",1'])])
def test_skip_footer_says_what_a_totals_row_is(send, footer, sent):
    assert send("KEY,v\na,1\nTotal,1\n", skip_footer=footer)[1:-1] == sent


@pytest.mark.parametrize("options", [{}, {"headers": ["KEY", "v"]}])
@pytest.mark.parametrize("title", ["Hosts of May\n\n", "Hosts of May,\n", "Hosts by KEY; May\n\n"])
def test_a_title_is_not_sent_and_is_logged(send, caplog, title, options):
    assert send(f"{title}KEY,v\n1,a\n2,b\n", **options)[1:-1] == ['1,"a"', '2,"b"']
    assert "Hosts" in caplog.text


@pytest.mark.parametrize("header", [b"", b"KEY,v\n"])
def test_a_compressed_file_keeps_its_first_row_whether_or_not_it_has_a_header(send, header):
    assert send(gzip.compress(header + b"1,a\n2,b\n"), headers="KEY,v")[1:-1] == ['1,"a"', '2,"b"']


def test_a_pipe_loses_no_row_to_the_search_for_its_header(lookup):
    reader, writer = os.pipe()
    os.write(writer, b"1,a\n2,b\n")
    os.close(writer)
    assert lookup.send_csv(f"/dev/fd/{reader}", headers="KEY,v") == 2
    os.close(reader)


def test_padding_does_not_change_a_typed_value(send):
    sent = send("KEY,n,ip\n 1 , 2.5 , 10.0.0.1 \n", types=["int", "float", "ip4"])
    assert sent[1] == "1,2.5,10.0.0.1"


def test_detection_types_every_column_from_every_row(send):
    sent = send("KEY,n,zip,ip\n1,2,007,10.0.0.1\n2,2.5,123,10.0.0.2\n", detect_types=True)
    assert types_in(sent[0]) == [("KEY", "int"), ("n", "float"), ("zip", "str"), ("ip", "ip4")]
    assert sent[1] == "1,2,007,10.0.0.1"


@pytest.mark.parametrize("types", [["float", "int"], {0: "float", 1: "int"}, {"v": "float", "KEY": "int"}])
def test_types_are_a_list_or_a_map(send, types):
    assert types_in(send("v,KEY\n2.5,1\n", types=types)[0]) == [("KEY", "int"), ("v", "float")]
    headers = Lookup.list_to_headers(["v", "KEY"], key="KEY", types=types)
    assert headers == '[{"KEY":{"type":"int","key":true}},{"v":{"type":"float"}}]'


def test_column_names_are_escaped(send):
    assert types_in(send('KEY,"a""b\\"\n1,x\n')[0]) == [("KEY", "str"), ('a"b\\', "str")]


@pytest.mark.parametrize("headers", [["a", "b"], ["KEY", "a", "KEY"]])
def test_headers_have_the_key_once(headers):
    with pytest.raises(DevoSenderException, match="headers"):
        Lookup.list_to_headers(headers, key="KEY")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,1\nb,2\n", {"headers": ["v", "id"]}),
        ("a,1\nb,2\n", {"headers": "v,id", "has_header": False}),
        ("v,id\na,1\nb,2\n", {"headers": ["v", "id"]}),
        ("v, id\na,1\nb,2\n", {"headers": ["v", "id"]}),
    ],
)
def test_given_headers_name_the_columns_of_a_file_without_any(send, content, options):
    sent = send(content, key="id", **options)
    assert (types_in(sent[0]), sent[1:-1]) == ([("id", "str"), ("v", "str")], ['1,"a"', '2,"b"'])


def test_a_header_in_another_letter_case_is_not_sent_as_a_row(send):
    assert send("key,v\n1,a\n", headers=["KEY", "v"])[1:-1] == ['1,"a"']


def test_history_follows_the_constructors_tag_and_is_quoted(con, collector):
    Lookup("t", "my.app.t.history", con, 0).send_csv(write("t.csv", 'v,KEY\n"a,b",1\n'))
    con.close()
    assert collector.data.splitlines()[2].endswith(b' my.app.t.history: "a,b",1')


def test_a_plain_list_of_headers_is_keyed_by_its_first(lookup, con, collector):
    lookup.send_control("START", ["id", "name"], "FULL")
    lookup.send_data_line(fields=[1, "Ann"])
    with pytest.raises(DevoSenderException, match="list_to_headers"):
        lookup.send_data_line(fields=[2, "Bob"], key_index=1)
    lookup.send_control("END", ["id", "name"], "FULL")
    con.close()
    headers = '[{"id":{"type":"str","key":true}},{"name":{"type":"str"}}]'
    assert collector.messages == [f"START|{headers}", '1,"Ann"', f"END|{headers}"]


def test_a_line_has_its_key_where_the_headers_had_it(lookup, con, collector):
    headers = Lookup.list_to_headers(["name", "id"], "id")
    lookup.send_control("START", headers, "INC")
    lookup.send_data_line(fields=["Ann", 1])
    lookup.send_control("END", headers, "INC")
    con.close()
    assert collector.messages[1] == '1,"Ann"'


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"fields": [1, 'a","b']}, "escape_quotes"),
        ({"fields": [1, "a\nb"]}, "escape_newline"),
        ({"fields": [1, "a\rb"]}, "escape_newline"),
        ({"fields": [1]}, "1 fields for the 2 columns"),
        ({"fields": ["", "a"]}, "key is empty"),
        ({"fields": ["x", "a"]}, "not of the type int"),
        ({"fields": [1, "a"], "delete": True}, "needs the action INC"),
    ],
)
def test_a_bad_line_is_refused(lookup, con, collector, line, message):
    lookup.send_headers(["KEY", "v"], types=["int", "str"])
    with pytest.raises(DevoSenderException, match=message):
        lookup.send_data_line(**line)
    con.close()
    assert len(collector.messages) == 1


@pytest.mark.parametrize("key", [1, " 01"])
def test_a_line_that_gives_a_key_other_values_is_refused(lookup, con, collector, key):
    lookup.send_headers(["KEY", "v"], action="INC", types=["int", "str"])
    lookup.send_data_line([1, "a"])
    lookup.send_data_line([1, "a"])
    with pytest.raises(DevoSenderException, match="key '1' is already in this upload"):
        lookup.send_data_line([key, "b"])
    lookup.send_data_line([1], delete=True)
    lookup.send_data_line([1, "b"])
    lookup.send_control("END")
    lookup.send_headers(["KEY", "v"], action="INC", types=["int", "str"])
    lookup.send_data_line([1, "c"])
    con.close()
    sent = [message.partition("|")[0] for message in collector.messages]
    assert sent == ["START", '1,"a"', '1,"a"', "1", '1,"b"', "END", "START", '1,"c"']


def test_a_program_with_many_open_files_can_send(collector):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    with ExitStack() as held:
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            held.enter_context(open(os.devnull))
        con = Sender(collector.config)
    assert con.socket.fileno() >= 1024
    con.send("my.app", "hello")
    con.close()
    assert collector.data.endswith(b" my.app: hello\n")


def test_end_needs_a_start(lookup):
    with pytest.raises(DevoSenderException, match="START first"):
        lookup.send_headers(["KEY"], event="END")


def test_spaces_in_a_name_become_underscores_and_a_line_end_is_refused(con):
    assert Lookup("Test lookup", con=con).name == "Test_lookup"
    with pytest.raises(DevoSenderException, match="name"):
        Lookup("colors\n", con=con)


@pytest.mark.parametrize("finish", [lambda sock: sock.shutdown(0), lambda sock: sock.close()])
def test_a_script_may_finish_through_the_socket(lookup, con, collector, finish):
    lookup.send_csv(write("t.csv", "KEY,v\n1,a\n"))
    assert con.socket.getpeername() == ("127.0.0.1", collector.port)
    finish(con.socket)
    assert collector.hung_up.wait(20)
    con.close()
    assert [message[:3] for message in collector.messages] == ["STA", '1,"', "END"]


def test_a_broken_connection_restarts_the_upload():
    with Collector(hang_up_at=b'|1,"a"') as collector:
        con = Sender(collector.config)
        lookup = Lookup("t", con=con, delay=0)
        lookup.send_headers(["KEY", "v"])
        lookup.send_data_line([1, "a"])
        assert collector.hung_up.wait(20)
        lookup.send_data_line([2, "b"])
        lookup.send_headers(["KEY", "v"], event="END")
        con.close()
    assert [message[:3] for message in collector.messages] == ["STA", '1,"', "STA", '1,"', '2,"', "END"]


def test_a_collector_that_has_gone_is_named_in_the_error():
    with Collector(hang_up_at=b"START") as collector:
        con = Sender(collector.config, timeout=0.5)
        lookup = Lookup("t", con=con, delay=0)
        lookup.send_headers(["KEY"])
        assert collector.hung_up.wait(20)
    with pytest.raises(DevoSenderException, match=str(collector.port)):
        lookup.send_control("END")


def test_an_upload_begins_again_on_a_renewed_connection(collector):
    con = Sender(collector.config, inactivity_timeout=-1)
    lookup = Lookup("t", con=con, delay=0)
    lookup.send_headers(["KEY", "v"])
    lookup.send_data_line([1, "a"])
    lookup.send_data_line([2, "b"])
    lookup.send_control("END")
    con.close()
    sent = [message.partition("|")[0] for message in collector.messages]
    assert sent == ["START", "START", '1,"a"', '2,"b"', "END"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("ip,name\n1.1.1.1,a\n", {"headers": ["addr", "name"], "key": "addr"}, "addr"),
        ("ip,n\n1.1.1.1,a\n", {"headers": ["addr", "name"], "key": "addr", "has_header": True}, "addr"),
        ('KEY,v\n" a",1\n"a",2\n', {}, "different values"),
    ],
)
def test_a_header_is_no_row_and_keys_are_compared_as_sent(send, content, options, message):
    with pytest.raises(DevoSenderException, match=message):
        send(content, **options)


def test_a_float_that_is_not_finite_is_refused(lookup):
    lookup.send_headers(["KEY", "v"], types=["int", "float"])
    with pytest.raises(DevoSenderException, match="not of the type float"):
        lookup.send_data_line([1, float("nan")])
