package console

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Message is a record after its deserializers.
type Message struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       *string  `json:"key"`
	Value     *string  `json:"value"`
	Headers   []Header `json:"headers"`
}

// Header is one of a Message's.
type Header struct {
	Key   string  `json:"key"`
	Value *string `json:"value"`
}

// deserializer turns a field into the text that Java would print for it.
type deserializer struct {
	sizeBytes int // 0 for any
	text      func([]byte) string
}

var deserializers = map[string]deserializer{
	"StringDeserializer":    {0, func(b []byte) string { return string(b) }},
	"ByteArrayDeserializer": {0, func(b []byte) string { return string(b) }},
	"BytesDeserializer":     {0, escapeBytes},
	"UUIDDeserializer":      {36, func(b []byte) string { return string(b) }},
	"BooleanDeserializer":   {1, func(b []byte) string { return strconv.FormatBool(b[0] != 0) }},
	"ShortDeserializer":     {2, func(b []byte) string { return fmt.Sprint(int16(binary.BigEndian.Uint16(b))) }},
	"IntegerDeserializer":   {4, func(b []byte) string { return fmt.Sprint(int32(binary.BigEndian.Uint32(b))) }},
	"LongDeserializer":      {8, func(b []byte) string { return fmt.Sprint(int64(binary.BigEndian.Uint64(b))) }},
	"FloatDeserializer":     {4, func(b []byte) string { return JavaFloat(float64(math.Float32frombits(binary.BigEndian.Uint32(b))), 32) }},
	"DoubleDeserializer":    {8, func(b []byte) string { return JavaFloat(math.Float64frombits(binary.BigEndian.Uint64(b)), 64) }},
}

func deserializerOf(p *properties, name string) deserializer {
	class := p.text(name, "StringDeserializer")
	found, known := deserializers[className(class)]
	if !known {
		p.fault("%s: %s needs Java; use Kafka's for String, ByteArray, Bytes, UUID, Boolean, Short, Integer, Long, Float or Double", name, class)
	}
	return found
}

func (d deserializer) read(field []byte) (*string, error) {
	switch {
	case field == nil:
		return nil, nil
	case d.sizeBytes != 0 && len(field) != d.sizeBytes:
		return nil, fmt.Errorf("the deserializer takes %d bytes, not %d", d.sizeBytes, len(field))
	}
	return new(d.text(field)), nil
}

func escapeBytes(field []byte) string {
	var text strings.Builder
	for _, b := range field {
		if ' ' <= b && b <= '~' && b != '\\' {
			text.WriteByte(b)
		} else {
			fmt.Fprintf(&text, `\x%02X`, b)
		}
	}
	return text.String()
}

// JavaFloat spells numbers as Java does: 2.0, 0.25, 1.0E10.
func JavaFloat(value float64, bits int) string {
	withPoint := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	switch size := math.Abs(value); {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return strings.NewReplacer("+", "", "Inf", "Infinity").Replace(fmt.Sprint(value))
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.FormatFloat(value, 'f', -1, bits))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(value, 'e', -1, bits), "e")
	return withPoint(digits) + "E" + strings.NewReplacer("+0", "", "+", "", "-0", "-").Replace(exponent)
}

// recordFormat is the properties of Kafka's default formatter.
type recordFormat struct {
	timestamp, partition, offset, headers, key, value bool
	separator, lineEnd, headersSeparator, null        string
	keyReader, valueReader, headerReader              deserializer
}

func recordFormatOf(p *properties) recordFormat {
	return recordFormat{
		timestamp: p.flag("print.timestamp", false), partition: p.flag("print.partition", false), offset: p.flag("print.offset", false),
		headers: p.flag("print.headers", false), key: p.flag("print.key", false), value: p.flag("print.value", true),
		separator: p.text("key.separator", "\t"), lineEnd: p.text("line.separator", "\n"),
		headersSeparator: p.text("headers.separator", ","), null: p.text("null.literal", "null"),
		keyReader: deserializerOf(p, "key.deserializer"), valueReader: deserializerOf(p, "value.deserializer"), headerReader: deserializerOf(p, "headers.deserializer"),
	}
}

func (f recordFormat) message(record *kgo.Record) (message Message, err error) {
	message = Message{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp.UnixMilli()}
	if message.Key, err = f.keyReader.read(record.Key); err != nil {
		return message, fmt.Errorf("key: %w", err)
	}
	if message.Value, err = f.valueReader.read(record.Value); err != nil {
		return message, fmt.Errorf("value: %w", err)
	}
	message.Headers = make([]Header, len(record.Headers))
	for i, header := range record.Headers {
		message.Headers[i].Key = header.Key
		if message.Headers[i].Value, err = f.headerReader.read(header.Value); err != nil {
			return message, fmt.Errorf("header %s: %w", header.Key, err)
		}
	}
	return message, nil
}

// line applies safe to whatever a producer chose.
func (f recordFormat) line(record *kgo.Record, safe func(string) string) (string, error) {
	shown := *record
	if !f.key {
		shown.Key = nil
	}
	if !f.value {
		shown.Value = nil
	}
	if !f.headers {
		shown.Headers = nil
	}
	message, err := f.message(&shown)
	if err != nil {
		return "", err
	}
	text := func(field *string) string {
		if field == nil {
			return f.null
		}
		return safe(*field)
	}
	var fields []string
	if f.timestamp {
		fields = append(fields, timestampField(record))
	}
	if f.partition {
		fields = append(fields, fmt.Sprint("Partition:", record.Partition))
	}
	if f.offset {
		fields = append(fields, fmt.Sprint("Offset:", record.Offset))
	}
	if f.headers {
		headers := []string{"NO_HEADERS"}
		for i, header := range message.Headers {
			headers = append(headers[:i], safe(header.Key)+":"+text(header.Value))
		}
		fields = append(fields, strings.Join(headers, f.headersSeparator))
	}
	if f.key {
		fields = append(fields, text(message.Key))
	}
	if f.value {
		fields = append(fields, text(message.Value))
	}
	if len(fields) == 0 {
		return "", nil
	}
	return strings.Join(fields, f.separator) + f.lineEnd, nil
}

func timestampField(record *kgo.Record) string {
	switch record.Attrs.TimestampType() {
	case 0:
		return fmt.Sprint("CreateTime:", record.Timestamp.UnixMilli())
	case 1:
		return fmt.Sprint("LogAppendTime:", record.Timestamp.UnixMilli())
	}
	return "NO_TIMESTAMP"
}

// commitLine shows a record of __consumer_offsets if it is a commit, and not a group's membership.
func commitLine(record *kgo.Record, safe func(string) string) (string, error) {
	const commitKeyVersionMax = 1
	if len(record.Key) < 2 || binary.BigEndian.Uint16(record.Key) > commitKeyVersionMax {
		return "", nil
	}
	key, value := kmsg.NewOffsetCommitKey(), kmsg.NewOffsetCommitValue()
	if err := key.ReadFrom(record.Key); err != nil {
		return "", fmt.Errorf("the key is not a commit's: %w", err)
	}
	subject := safe(fmt.Sprintf("[%s,%s,%d]::", key.Group, key.Topic, key.Partition))
	if record.Value == nil {
		return subject + "NULL\n", nil
	}
	if err := value.ReadFrom(record.Value); err != nil {
		return "", fmt.Errorf("the value is not a commit's: %w", err)
	}
	epoch, expiry := "Optional.empty", "None"
	if value.Version >= 3 && value.LeaderEpoch >= 0 {
		epoch = fmt.Sprintf("Optional[%d]", value.LeaderEpoch)
	}
	if value.Version == 1 {
		expiry = fmt.Sprintf("Some(%d)", value.ExpireTimestamp)
	}
	return fmt.Sprintf("%sOffsetAndMetadata(offset=%d, leaderEpoch=%s, metadata=%s, commitTimestamp=%d, expireTimestamp=%s)\n",
		subject, value.Offset, epoch, safe(value.Metadata), value.CommitTimestamp, expiry), nil
}
