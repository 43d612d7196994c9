package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"klamm/daemon/client"
)

func TestJSONLogsNameThingsAsTextLogsDo(t *testing.T) {
	var output strings.Builder
	(&logging{format: logFormat{json: true}}).to(&output).Info("leader changed", "partition", client.Partition{Topic: "orders", Index: 3}, "to", 1)
	var line struct {
		Level, Msg, Partition string
		To                    int
	}
	if err := json.Unmarshal([]byte(output.String()), &line); err != nil || line.Level != "INFO" || line.Partition != "orders-3" || line.To != 1 {
		t.Errorf("logged %s (%v)", &output, err)
	}
}
