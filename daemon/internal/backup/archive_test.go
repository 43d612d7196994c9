package backup

import (
	"bytes"
	"slices"
	"testing"
)

func TestArchiveThatIsDamagedOrCutShortIsNeverReadAsAnother(t *testing.T) {
	data, err := Archive{Copy: &Copy{ClusterID: "c", Znodes: map[string][]byte{"/config/topics/t": []byte("\xff settings")}}}.Encode()
	if err != nil {
		t.Fatal(err)
	}
	isWhole := func(a Archive) bool {
		return a.Copy != nil && a.Copy.ClusterID == "c" && string(a.Copy.Znodes["/config/topics/t"]) == "\xff settings"
	}
	if read, err := Decode(bytes.NewReader(data)); err != nil || !isWhole(read) {
		t.Fatalf("got %v, %v", read, err)
	}
	for at := range data {
		damaged := slices.Clone(data)
		damaged[at] ^= 0x10
		if read, err := Decode(bytes.NewReader(damaged)); err == nil && !isWhole(read) {
			t.Errorf("damage at byte %d went unnoticed", at)
		}
		if _, err := Decode(bytes.NewReader(data[:at])); err == nil {
			t.Errorf("the first %d bytes passed for the whole", at)
		}
	}
}
