package main

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAProducerIsNotToldOfAnEarlierLeader(t *testing.T) {
	epochs := &leaderEpochs{latest: map[partitionID]int32{}}
	for _, step := range []struct {
		epoch int32
		want  error
	}{{5, nil}, {5, nil}, {4, io.EOF}, {-1, nil}, {6, nil}} {
		const version, correlation = 12, 7
		request := kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.MetadataRequest{Version: version}, correlation)
		answer := (&kmsg.MetadataResponse{Version: version, Topics: []kmsg.MetadataResponseTopic{
			{Topic: new(plainTopic), Partitions: []kmsg.MetadataResponseTopicPartition{{LeaderEpoch: step.epoch}}},
		}}).AppendTo([]byte{0, 0, 0, 0, 0, 0, 0, correlation, 0})
		binary.BigEndian.PutUint32(answer, uint32(len(answer)-4))

		near, far := net.Pipe()
		served := make(chan error)
		go func() {
			_, readErr := io.ReadFull(far, make([]byte, len(request)))
			_, writeErr := far.Write(answer)
			served <- errors.Join(readErr, writeErr, far.Close())
		}()
		conn := &freshConn{Conn: near, epochs: epochs}
		if _, err := conn.Write(request); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(conn, make([]byte, len(answer))); !errors.Is(err, step.want) {
			t.Errorf("epoch %d: got %v, want %v", step.epoch, err, step.want)
		}
		if err := <-served; err != nil {
			t.Fatal(err)
		}
	}
}
