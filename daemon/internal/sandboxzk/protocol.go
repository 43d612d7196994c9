package sandboxzk

// frameBytesMax is the default of ZooKeeper's jute.maxbuffer. A longer request ends its connection.
const frameBytesMax = 1<<20 - 1

// opcode says what a request asks for.
type opcode int32

const (
	opCreate       opcode = 1
	opDelete       opcode = 2
	opExists       opcode = 3
	opGetData      opcode = 4
	opSetData      opcode = 5
	opGetACL       opcode = 6
	opSetACL       opcode = 7
	opGetChildren  opcode = 8
	opSync         opcode = 9
	opPing         opcode = 11
	opGetChildren2 opcode = 12
	opCheck        opcode = 13
	opMulti        opcode = 14
	opCreate2      opcode = 15
	opMultiRead    opcode = 22
	opAuth         opcode = 100
	opSetWatches   opcode = 101
	opClose        opcode = -11
	opError        opcode = -1
)

// status is the outcome of a request: one of ZooKeeper's error codes.
type status int32

const (
	statusOK                      status = 0
	statusRuntimeInconsistency    status = -2
	statusMarshallingError        status = -5
	statusUnimplemented           status = -6
	statusBadArguments            status = -8
	statusNoNode                  status = -101
	statusNoAuth                  status = -102
	statusBadVersion              status = -103
	statusNoChildrenForEphemerals status = -108
	statusNodeExists              status = -110
	statusNotEmpty                status = -111
	statusInvalidACL              status = -114
	statusAuthFailed              status = -115
)

// The flags of a create request.
const (
	flagEphemeral  = 1
	flagSequential = 2
)

// anyVersion in a conditional write matches every version.
const anyVersion = -1

// eventKind says why a watch fired.
type eventKind int32

const (
	eventCreated         eventKind = 1
	eventDeleted         eventKind = 2
	eventDataChanged     eventKind = 3
	eventChildrenChanged eventKind = 4
)

// A notification looks like a reply to the request -1, and carries the session's state.
const (
	notificationXID = -1
	stateConnected  = 3
)

const passwordSize = 16
