package observe

import (
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

// eachErrorCode visits the codes in a reply that are not zero. Produce and Fetch are too frequent for reflection.
func eachErrorCode(response kmsg.Response, fetched *wire.FetchResponse, visit func(code int16)) {
	note := func(code int16) {
		if code != 0 {
			visit(code)
		}
	}
	switch response := response.(type) {
	case nil:
		if fetched != nil {
			note(fetched.ErrorCode)
			for i := range fetched.Partitions {
				note(fetched.Partitions[i].ErrorCode)
			}
		}
	case *kmsg.ProduceResponse:
		for _, topic := range response.Topics {
			for i := range topic.Partitions {
				note(topic.Partitions[i].ErrorCode)
			}
		}
	default:
		walkErrorCodes(reflect.ValueOf(response).Elem(), note)
	}
}

// codeFields caches, for each type of struct, the fields that are an error code or a list of structs.
var codeFields sync.Map

func walkErrorCodes(message reflect.Value, note func(code int16)) {
	fields, known := codeFields.Load(message.Type())
	if !known {
		var found []int
		for field := range message.Type().Fields() {
			if field.Name == "ErrorCode" || field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct {
				found = append(found, field.Index[0])
			}
		}
		fields, _ = codeFields.LoadOrStore(message.Type(), found)
	}
	for _, index := range fields.([]int) {
		if field := message.Field(index); field.CanInt() {
			note(int16(field.Int()))
		} else {
			for i := range field.Len() {
				walkErrorCodes(field.Index(i), note)
			}
		}
	}
}
