package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"klamm/daemon/client"
)

const rollFileVersion = 1

// rollFile keeps a rolling restart's progress beside the contexts, for a cluster that cannot.
type rollFile struct {
	*app
	clusterID string
}

type rollDocument struct {
	Version int `json:"version"`
	client.RollRecord
}

func (f rollFile) path() (string, error) {
	contexts, err := f.contextsPath()
	return filepath.Join(filepath.Dir(contexts), "roll-"+url.PathEscape(f.clusterID)+".json"), err
}

// Roll implements admin.RollStore.
func (f rollFile) Roll(context.Context) (client.RollRecord, error) {
	path, homeless := f.path()
	data, err := os.ReadFile(path)
	if homeless != nil || errors.Is(err, fs.ErrNotExist) { // Without a home nothing can have been saved.
		return client.RollRecord{}, nil
	} else if err != nil {
		return client.RollRecord{}, err
	}
	var document rollDocument
	if err := json.Unmarshal(data, &document); err != nil || document.Version != rollFileVersion {
		return client.RollRecord{}, fmt.Errorf("%s is damaged, or from a later release; delete it to begin the rolling restart anew", path)
	}
	return document.RollRecord, nil
}

// SaveRoll implements admin.RollStore.
func (f rollFile) SaveRoll(ctx context.Context, record client.RollRecord, end bool) error {
	path, err := f.path()
	if err != nil {
		return err
	}
	stored, err := f.Roll(ctx)
	switch {
	case err != nil:
		return err
	case stored.Revision != 0 && stored.Revision != record.Revision-1:
		return errors.New("another command has changed the rolling restart")
	case end && stored.Revision == 0:
		return nil
	case end:
		return os.Remove(path)
	}
	data, err := json.Marshal(rollDocument{rollFileVersion, record})
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	return replaceFile(path, data, 0o600)
}
