package logdir

// Entry is one item of a file. Exactly one field is set.
type Entry struct {
	Batch    *Batch        `json:"batch,omitempty"`
	Record   *Record       `json:"record,omitempty"` // of the batch before it
	Invalid  *InvalidBytes `json:"invalid,omitempty"`
	Index    *IndexEntry   `json:"index,omitempty"`
	Time     *TimeEntry    `json:"time,omitempty"`
	Aborted  *AbortedEntry `json:"aborted,omitempty"`
	Producer *Producer     `json:"producer,omitempty"`
}

// Batch is the header of a record batch. A message in format v0 or v1 has no base offset, count or producer.
type Batch struct {
	BaseOffset    int64  `json:"base_offset"`
	LastOffset    int64  `json:"last_offset"`
	Count         int32  `json:"count"`
	BaseSequence  int32  `json:"base_sequence"`
	LastSequence  int32  `json:"last_sequence"`
	ProducerID    int64  `json:"producer_id"`
	ProducerEpoch int16  `json:"producer_epoch"`
	LeaderEpoch   int32  `json:"leader_epoch"`
	Transactional bool   `json:"transactional"`
	Control       bool   `json:"control"`
	DeleteHorizon int64  `json:"delete_horizon"` // -1 unless compaction has set one
	Position      int64  `json:"position"`
	TimestampType string `json:"timestamp_type"`
	MaxTimestamp  int64  `json:"max_timestamp"`
	SizeBytes     int64  `json:"size_bytes"`
	Magic         int8   `json:"magic"`
	Codec         string `json:"codec"`
	CRC           uint32 `json:"crc"`
	Valid         bool   `json:"valid"`
}

// Record is one record. A nil Key or Value is null.
type Record struct {
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Sequence  int32    `json:"sequence"`
	Key       []byte   `json:"key_base64"`
	Value     []byte   `json:"value_base64"`
	Headers   []Header `json:"headers"`
	Marker    *Marker  `json:"marker,omitempty"`

	// The key and value as a decoder shows them. Dump leaves them nil.
	KeyText   *string `json:"key,omitempty"`
	ValueText *string `json:"value,omitempty"`
}

// Header is a record's header.
type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value_base64"`
}

// Marker ends a transaction.
type Marker struct {
	Commit           bool  `json:"commit"`
	CoordinatorEpoch int32 `json:"coordinator_epoch"`
}

// InvalidBytes is a part of a file that cannot be shown.
type InvalidBytes struct {
	Position  int64  `json:"position"`
	SizeBytes int64  `json:"size_bytes"`
	AtEnd     bool   `json:"at_end"`
	Reason    string `json:"reason,omitempty"` // empty for bytes that are no batch at all
}

// IndexEntry is an entry of a .index file.
type IndexEntry struct {
	Offset   int64 `json:"offset"`
	Position int64 `json:"position"`
}

// TimeEntry is an entry of a .timeindex file.
type TimeEntry struct {
	Timestamp int64 `json:"timestamp"`
	Offset    int64 `json:"offset"`
}

// AbortedEntry is an entry of a .txnindex file.
type AbortedEntry struct {
	Version          int16 `json:"version"`
	ProducerID       int64 `json:"producer_id"`
	FirstOffset      int64 `json:"first_offset"`
	LastOffset       int64 `json:"last_offset"`
	LastStableOffset int64 `json:"last_stable_offset"`
}

// Producer is an entry of a .snapshot file. Offsets that do not apply are -1.
type Producer struct {
	ProducerID       int64 `json:"producer_id"`
	ProducerEpoch    int16 `json:"producer_epoch"`
	CoordinatorEpoch int32 `json:"coordinator_epoch"`
	TransactionStart int64 `json:"transaction_start"`
	Timestamp        int64 `json:"timestamp"`
	LastSequence     int32 `json:"last_sequence"`
	LastOffset       int64 `json:"last_offset"`
	OffsetDelta      int32 `json:"offset_delta"`
}
