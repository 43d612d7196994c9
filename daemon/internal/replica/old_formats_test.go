package replica

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func messageV1(offset int64, value string) []byte {
	data := (&kmsg.MessageV1{Offset: offset, Magic: 1, Timestamp: time.Now().UnixMilli(), Value: []byte(value)}).AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))
	return data
}

func TestUncommittedRecordsWithoutAnEpochGiveWayToTheLeaders(t *testing.T) {
	c := newTrio(t, nil)
	c.elect(2, ids(0, 1, 2))
	for id, last := range []string{"the leader's", "the follower's"} {
		log := c.brokers[id].partition().log
		wantError(t, log.AppendAsFollower(slices.Concat(messageV1(0, "committed"), messageV1(1, last)), 0), nil)
		log.SetHighWatermark(1)
	}
	c.elect(0, ids(0, 1))
	c.brokers[0].write(1, "new")
	c.catchUp(1)
	want := []string{"committed@-1", "the leader's@-1", "new@1"}
	if got := c.brokers[1].contents(); !slices.Equal(got, want) {
		t.Fatalf("the follower has %q, want %q", got, want)
	}
}
