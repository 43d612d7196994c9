package config

// CodecLevel is the compression level that goes with Codec, or 0 if it has none.
func (t *Topic) CodecLevel() int {
	switch codecs[t.Codec] {
	case "gzip":
		return t.GzipLevel
	case "lz4":
		return t.LZ4Level
	case "zstd":
		return t.ZstdLevel
	}
	return 0
}
