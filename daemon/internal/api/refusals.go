package api

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// Kafka refuses by answering in the shape of the question, with an error code wherever there is
// room for one. kmsg names the fields of questions and answers alike, so one function can do
// that for every request. Reflection is paid for only when something is refused.
var (
	nestedFields   = []string{"Groups", "Markers", "Partitions", "Topics", "Transactions"}
	identityFields = []string{"Group", "Partition", "ProducerID", "ResourceName", "ResourceType", "Topic", "TopicID", "TransactionalID"}
	// unknownFields default to zero, which would pass for an answer.
	unknownFields = []string{"BaseOffset", "LowWatermark", "NodeID", "Offset", "Port"}
)

// refuseIf refuses the whole request, unless err is nil.
func refuseIf(request kmsg.Request, err error) authorization {
	if err == nil {
		return authorization{}
	}
	response := request.ResponseKind()
	mirror(reflect.ValueOf(request).Elem(), reflect.ValueOf(response).Elem(), err)
	return refuseWith(response)
}

func refuseWith(response kmsg.Response) authorization {
	return authorization{refusal: &wire.Reply{Response: response}}
}

// sift takes the items that judge refuses out of a request's list, and adds their refusals to the named
// list of the response. If it takes them all the request is not handled, as an empty list can mean "everything".
func sift[Item any](request kmsg.Request, items *[]Item, answers string, judge func(*Item) error) authorization {
	var refused []Item
	var reasons []error
	kept := (*items)[:0]
	for i := range *items {
		if err := judge(&(*items)[i]); err != nil {
			refused, reasons = append(refused, (*items)[i]), append(reasons, err)
		} else {
			kept = append(kept, (*items)[i])
		}
	}
	if len(refused) == 0 {
		return authorization{}
	}
	var v authorization
	if *items = kept; len(kept) == 0 {
		v = refuseWith(request.ResponseKind())
	}
	v.amend = func(response kmsg.Response) {
		list := reflect.ValueOf(response).Elem().FieldByName(answers)
		for i, item := range refused {
			appendRefusal(list, reflect.ValueOf(item), reasons[i])
		}
	}
	return v
}

// refusalsOf refuses each item.
func refusalsOf[Answer, Item any](items []Item, err error) (answers []Answer) {
	for _, item := range items {
		appendRefusal(reflect.ValueOf(&answers).Elem(), reflect.ValueOf(item), err)
	}
	return answers
}

// appendRefusal answers an item, which is a struct or a bare name or number.
func appendRefusal(list, item reflect.Value, err error) {
	pointer := reflect.New(list.Type().Elem())
	pointer.Interface().(interface{ Default() }).Default()
	answer := pointer.Elem()
	for field, value := range answer.Fields() {
		if item.Kind() != reflect.Struct && field.Type == item.Type() {
			value.Set(item)
			break
		}
		if item.Kind() == reflect.Struct && slices.Contains(identityFields, field.Name) {
			if asked := item.FieldByName(field.Name); asked.IsValid() && asked.Type() == field.Type {
				value.Set(asked)
			}
		}
	}
	mirror(item, answer, err)
	list.Set(reflect.Append(list, answer))
}

// mirror puts the error into an answer, and into an answer for everything that is listed in the question.
func mirror(asked, answer reflect.Value, err error) {
	if code := answer.FieldByName("ErrorCode"); code.IsValid() {
		code.SetInt(int64(meta.ErrorCode(err)))
	}
	if message := answer.FieldByName("ErrorMessage"); message.IsValid() && message.Type() == reflect.TypeFor[*string]() {
		message.Set(reflect.ValueOf(meta.ErrorMessage(err)))
	}
	for _, name := range unknownFields {
		if number := answer.FieldByName(name); number.IsValid() {
			number.SetInt(-1)
		}
	}
	if asked.Kind() != reflect.Struct {
		return
	}
	for _, name := range nestedFields {
		if items, list := asked.FieldByName(name), answer.FieldByName(name); items.IsValid() && list.IsValid() {
			for i := range items.Len() {
				appendRefusal(list, items.Index(i), err)
			}
		}
	}
}
