package wire

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// entriesMax bounds the topics, partitions and other entries of lists in one request.
	entriesMax = 250_000
	// entryBytes is about what one topic, partition or other entry of a list costs, decoded and answered.
	entryBytes      = 512
	decodedBytesMax = 128 << 20
	// Up to this many entries draw on no budget.
	entriesFree = 128
)

// shape is how the fields of a request lie on the wire. kmsg allocates for whatever length a list
// claims, many times the frame's size, so a frame's entries are counted before it is decoded.
type shape []field

type field struct {
	kind      fieldKind
	sizeBytes int   // of a fixed field, or of each element of a numberList
	element   shape // of a list
}

type fieldKind int8

const (
	fixed fieldKind = iota
	text
	blob
	entryList
	numberList // brokers of one partition, which take no more room decoded
	tags
)

type shapeKey struct{ key, version int16 }

var (
	shapesMutex sync.RWMutex
	shapes      = map[shapeKey]shape{}
)

// countEntries walks a request without decoding it. It reports false if the request is cut short.
func countEntries(request kmsg.Request, encoded []byte) (entries int, whole bool) {
	counter := entryCounter{Reader: kbin.Reader{Src: encoded}, flexible: request.IsFlexible()}
	counter.walk(shapeOf(request.Key(), request.GetVersion()))
	return counter.entries, counter.Ok()
}

type entryCounter struct {
	kbin.Reader
	flexible bool
	entries  int
}

func (c *entryCounter) walk(fields shape) {
	for i := range fields {
		switch f := &fields[i]; f.kind {
		case fixed:
			c.Span(f.sizeBytes)
		case text, blob:
			c.Span(c.length(f.kind))
		case numberList:
			c.Span(c.length(f.kind) * f.sizeBytes)
		case entryList:
			for left := c.length(f.kind); left > 0 && c.Ok(); left-- {
				c.entries++
				c.walk(f.element)
			}
		case tags:
			for left := c.Uvarint(); left > 0 && c.Ok(); left-- {
				c.entries++
				c.Uvarint()
				c.Span(int(c.Uvarint()))
			}
		}
	}
}

// length is zero for null.
func (c *entryCounter) length(of fieldKind) int {
	switch {
	case c.flexible:
		return max(int(c.Uvarint())-1, 0)
	case of == text:
		return max(int(c.Int16()), 0)
	}
	return max(int(c.Int32()), 0)
}

func shapeOf(key, version int16) shape {
	shapesMutex.RLock()
	learned, known := shapes[shapeKey{key, version}]
	shapesMutex.RUnlock()
	if known {
		return learned
	}
	if request := kmsg.RequestForKey(key); request != nil { // Klamm's own hold no lists
		request.SetVersion(version)
		learned = probe{request}.structure(reflect.ValueOf(request).Elem(), true)
	}
	shapesMutex.Lock()
	defer shapesMutex.Unlock()
	shapes[shapeKey{key, version}] = learned
	return learned
}

// probe learns a shape from kmsg's encoder, by changing each field and watching the
// bytes. So there is no second copy of the protocol to keep in step.
type probe struct{ request kmsg.Request }

func (p probe) encoded() []byte { return p.request.AppendTo(nil) }

func (p probe) structure(value reflect.Value, outermost bool) (fields shape) {
	ofPartition := value.FieldByName("Partition").IsValid() && !value.FieldByName("Topic").IsValid()
	for i := range value.NumField() {
		switch name := value.Type().Field(i).Name; {
		case name == "Version" && outermost:
		case name == "UnknownTags":
			if p.request.IsFlexible() {
				fields = append(fields, field{kind: tags})
			}
		case value.Field(i).Kind() == reflect.Struct:
			if inner := p.structure(value.Field(i), false); len(inner) > 0 && inner[0].kind != tags { // or else it is among the tags
				fields = append(fields, inner...)
			}
		default:
			fields = append(fields, p.field(value.Field(i), ofPartition)...)
		}
	}
	return fields
}

// field returns nothing if this version lacks the field, or has it among the tags.
func (p probe) field(value reflect.Value, ofPartition bool) shape {
	original := reflect.New(value.Type()).Elem()
	original.Set(value)
	defer value.Set(original)

	before := p.encoded()
	vary(value, 1)
	one := p.encoded()
	vary(value, 2)
	two := p.encoded()
	if bytes.Equal(one, two) || len(one)-len(before) != len(two)-len(one) {
		return nil
	}
	if value.Kind() != reflect.Slice || value.Type().Elem().Kind() == reflect.Uint8 {
		return shape{plainField(value.Type())}
	}
	switch element := value.Index(0); {
	case element.Kind() == reflect.Struct:
		return shape{{kind: entryList, element: p.structure(element, false)}}
	case element.CanInt() && ofPartition:
		return shape{{kind: numberList, sizeBytes: int(element.Type().Size())}}
	default:
		return shape{{kind: entryList, element: shape{plainField(element.Type())}}}
	}
}

func plainField(of reflect.Type) field {
	if of.Kind() == reflect.String || of.Kind() == reflect.Pointer {
		return field{kind: text}
	}
	if of.Kind() == reflect.Slice {
		return field{kind: blob}
	}
	return field{kind: fixed, sizeBytes: int(of.Size())}
}

// vary gives a value of variable length the length n, and any other a value that it did not have.
func vary(value reflect.Value, n int) {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		vary(value.Elem(), n)
	case kind == reflect.String:
		value.SetString("xx"[:n])
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), n, n))
		for i := range n {
			if element, ok := value.Index(i).Addr().Interface().(interface{ Default() }); ok {
				element.Default()
			}
		}
	case kind == reflect.Array:
		vary(value.Index(0), n)
	case kind == reflect.Bool:
		value.SetBool(!value.Bool())
	case value.CanInt():
		value.SetInt(value.Int() + 1)
	case value.CanUint():
		value.SetUint(value.Uint() + 1)
	case value.CanFloat():
		value.SetFloat(value.Float() + 1)
	}
}
