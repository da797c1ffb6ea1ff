"""S3: a bucket of moto's emulator."""

from functools import cache

import boto3


@cache
def _client(endpoint):
    return boto3.client("s3", endpoint_url=endpoint)


class MotoBucket:
    def __init__(self, endpoint, name):
        self.name, self.client = name, _client(endpoint)
        self.port = int(endpoint.rpartition(":")[2])
        self.client.create_bucket(Bucket=name)

    def url(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        return self.url(key)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def all(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", ())
        return {each["Key"]: self.get(each["Key"]) for each in listed}

    def uploads(self):
        """The keys of those that are neither completed nor aborted."""
        return [
            each["Key"] for each in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", ())
        ]
