package wire

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// populate sets every field, and gives every list two elements.
func populate(value reflect.Value) {
	if value.Kind() == reflect.Struct {
		for i := range value.NumField() {
			if tags, ok := value.Field(i).Addr().Interface().(*kmsg.Tags); ok {
				tags.Set(99, []byte("tag"))
			} else {
				populate(value.Field(i))
			}
		}
		return
	}
	if vary(value, 2); value.Kind() == reflect.Slice {
		populate(value.Index(0))
		populate(value.Index(1))
	}
}

// eachRequest visits every version of what a broker in ZooKeeper mode can be sent, both bare and with all its fields set.
func eachRequest(visit func(kmsg.Request)) {
	for key := range kmsg.AllocateProducerIDs + 1 {
		for version := range key.Request().MaxVersion() + 1 {
			bare, full := key.Request(), key.Request()
			populate(reflect.ValueOf(full).Elem())
			for _, request := range []kmsg.Request{bare, full} {
				request.SetVersion(version)
				visit(request)
			}
		}
	}
}

func TestTheShapeOfEveryRequestCoversItExactly(t *testing.T) {
	eachRequest(func(request kmsg.Request) {
		encoded := request.AppendTo(nil)
		_, whole := countEntries(request, encoded)
		wholeWithLess := false
		if len(encoded) > 0 {
			_, wholeWithLess = countEntries(request, encoded[:len(encoded)-1])
		}
		if !whole || wholeWithLess {
			t.Errorf("%T v%d: whole is %t, and %t without the last byte", request, request.GetVersion(), whole, wholeWithLess)
		}
	})
}

func TestARequestIsWeighedBeforeItIsDecoded(t *testing.T) {
	moves := func(count int) kmsg.Request {
		partitions := make([]kmsg.AlterPartitionAssignmentsRequestTopicPartition, count)
		partitions[0].Replicas = []int32{1, 2, 3}
		return &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Partitions: partitions}}}
	}
	for count, want := range map[int]int{entriesFree - 1: 0, entriesMax - 1: entriesMax * entryBytes} {
		if got := must(weigh(moves(count), moves(count).AppendTo(nil))); got != want {
			t.Errorf("%d partitions weigh %d, want %d", count, got, want)
		}
	}
	if _, err := weigh(moves(1), moves(entriesMax).AppendTo(nil)); err == nil || !strings.Contains(err.Error(), "250001") {
		t.Errorf("too many partitions gave %v", err)
	}
	boast := append(binary.BigEndian.AppendUint32(nil, 1000), make([]byte, 1000)...)
	if _, err := weigh(&kmsg.MetadataRequest{}, boast); err == nil {
		t.Error("a list that claims more than the frame holds was let through")
	}
}

// What kmsg can decode is never turned away as malformed.
func FuzzShapes(f *testing.F) {
	eachRequest(func(request kmsg.Request) {
		if request.GetVersion() == request.MaxVersion() {
			f.Add(uint8(request.Key()), uint8(request.GetVersion()), request.AppendTo(nil))
		}
	})
	f.Fuzz(func(t *testing.T, key, version uint8, encoded []byte) {
		request := (kmsg.Key(key) % (kmsg.AllocateProducerIDs + 1)).Request()
		request.SetVersion(int16(version) % (request.MaxVersion() + 1))
		if _, whole := countEntries(request, encoded); !whole && request.ReadFrom(encoded) == nil {
			t.Errorf("%T v%d is whole, but was taken for cut short", request, request.GetVersion())
		}
	})
}
