import json

from rowmill.support.keys import KeyRing
from tests.support.collector import rows
from tests.support.logs import client, schema


def test_a_marked_name_is_encrypted_in_a_map_and_in_json_inside_a_string(collector, key):
    def body(text, number):
        return {"tags": [json.dumps({"a": json.dumps({"word": text})})], "stock": {"word": number}}

    collector.publish(schema(["word"]), key_file=key)
    collector.deliver(client(body("tea", 4)))
    token = KeyRing.read(key).encrypt
    assert [json.loads(row[-1]) for row in rows()] == [body(token("tea"), token("4"))]
