"""kiln-gpu with a bucket for its shared store."""

from gpu_harness import noise, sha256


def test_a_digest_of_the_bucket(w, s3, bucket, start_gpu):
    data = noise(100)
    bucket.replica().client.put(data)
    w.env |= s3.env | {"KILN_REMOTE": f"s3://farm/{bucket.prefix}"}
    start_gpu()
    w.kiln(f"gpu put {sha256(data)}/100")
    assert w.must(f"kiln gpu get {sha256(data)}").stdout == data
    assert b"from the store at s3://" in w.run(f"kiln gpu put {sha256(b'absent')}/6").stderr
