package wire

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The types of a LeaderAndIsr or an UpdateMetadata. A full one holds the controller's whole state, not only what changed.
const (
	TypeIncremental = 1
	TypeFull        = 2
)

// tagMetadataType is Kafka's own field for the type of an UpdateMetadata, which kmsg leaves among the unknown tags.
const tagMetadataType Tag = 0

// FullMetadata marks a request as full, in the versions that have the tag: Kafka refuses it in the others.
type FullMetadata struct{ *kmsg.UpdateMetadataRequest }

// SetVersion implements kmsg.Request.
func (r FullMetadata) SetVersion(version int16) {
	const metadataTypeVersion = 8
	r.Version, r.UnknownTags = version, kmsg.Tags{}
	if version >= metadataTypeVersion {
		r.UnknownTags.Set(uint32(tagMetadataType), []byte{TypeFull})
	}
}

// IsFullMetadata reports whether the request was sent as a FullMetadata.
func IsFullMetadata(request *kmsg.UpdateMetadataRequest) bool {
	return bytes.Equal(tagMetadataType.Bytes(&request.UnknownTags), []byte{TypeFull})
}
