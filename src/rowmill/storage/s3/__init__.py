"""Amazon S3 and compatible stores: listing, reading, staging and committing objects."""
