// Package logdir reads and repairs the log directories of Klamm and Apache Kafka with no broker
// running. It streams: memory grows with the number of files, not with their size.
//
// A path names a log directory, a partition's folder or a segment. The JSON form of the reports
// is what the commands print.
package logdir

// Progress is told, by one goroutine at a time, how many bytes of the work are done. It may be nil.
type Progress func(doneBytes, totalBytes int64)

// Description says what a log directory holds.
type Description struct {
	Path       string      `json:"path"`
	Broker     int32       `json:"broker"`  // -1 if unknown
	Cluster    string      `json:"cluster"` // empty if unknown
	Stop       string      `json:"stop"`    // clean, unclean (or still running), or unknown outside a log directory
	Partitions []Partition `json:"partitions"`
	Others     []Other     `json:"others"`
	Notes      []Finding   `json:"notes"`
}

// Partition describes one log. A timestamp is in milliseconds since 1970, or -1.
type Partition struct {
	Name             string        `json:"name"`
	TopicID          string        `json:"topic_id"` // empty if unknown
	SizeBytes        int64         `json:"size_bytes"`
	Segments         int           `json:"segments"`
	StartOffset      int64         `json:"start_offset"`
	EndOffset        int64         `json:"end_offset"` // follows the last record
	MinTimestamp     int64         `json:"min_timestamp"`
	MaxTimestamp     int64         `json:"max_timestamp"`
	Epochs           []Epoch       `json:"epochs"`
	OpenTransactions []Transaction `json:"open_transactions"`
}

// Epoch is where a leader's records begin.
type Epoch struct {
	Epoch       int32 `json:"epoch"`
	StartOffset int64 `json:"start_offset"`
}

// Transaction is a producer's records that no marker has ended.
type Transaction struct {
	ProducerID  int64 `json:"producer_id"`
	FirstOffset int64 `json:"first_offset"`
}

// Other is a file or folder that is no part of a live log.
type Other struct {
	Path string `json:"path"`
	Kind string `json:"kind"` // awaiting-deletion, future, stray, set-aside, unfinished or foreign

	// Only a log that a broker set aside has these.
	Cause     string `json:"cause,omitempty"` // displaced, damaged, truncated or incomplete
	Reason    string `json:"reason,omitempty"`
	TopicID   string `json:"topic_id,omitempty"`
	SizeBytes int64  `json:"size_bytes,omitempty"`
}

// Finding is something about a place in a file.
type Finding struct {
	Code     string `json:"code"`
	File     string `json:"file"`
	Position int64  `json:"position"`
	Message  string `json:"message"`
}

// The codes of findings.
const (
	codeChecksum       = "checksum"
	codeOffsetOrder    = "offset-order"
	codeUnreadable     = "unreadable"
	codeTruncated      = "truncated"
	codeBatchEpoch     = "batch-epoch"
	codeOverlap        = "segment-overlap"
	codeRecordsMissing = "records-missing"
	codeIndex          = "index"
	codeEpochs         = "epochs"
	codeSnapshot       = "snapshot"
	codeCheckpoint     = "checkpoint"
	codeMetadata       = "metadata"
	codeUnfinished     = "repair-unfinished"
)

// The codes of notes.
const (
	codeOldFormat    = "old-format"
	codeTornTail     = "unfinished-write"
	codeKRaft        = "kraft"
	codeDamage       = "damage"
	codeTransactions = "transactions"
)

// Verification is the result of checking every file.
type Verification struct {
	Partitions int       `json:"partitions"`
	Segments   int       `json:"segments"`
	SizeBytes  int64     `json:"size_bytes"`
	Findings   []Finding `json:"findings"` // damage
	Notes      []Finding `json:"notes"`    // worth knowing, but no damage
}

// Repairs is what Repair did, or would do.
type Repairs struct {
	Executed   bool      `json:"executed"`
	Findings   []Finding `json:"findings"`
	Changes    []Change  `json:"changes"`
	Losses     []Loss    `json:"losses"`
	Unrepaired []Finding `json:"unrepaired"` // the findings that need a person
	Notes      []Finding `json:"notes"`
	Quarantine string    `json:"quarantine"` // the folder with the originals, once there is one
}

// Change is what happens to one file.
type Change struct {
	Action string `json:"action"` // rewrite (a segment), rebuild or remove
	File   string `json:"file"`
}

// Loss is a range of offsets, both ends included, that a repaired log lacks.
type Loss struct {
	Partition   string `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	LastOffset  int64  `json:"last_offset"` // -1 if nothing shows where the log ended
}

// list keeps an empty list from being null in JSON.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
