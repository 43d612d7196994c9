package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mitchellh/go-homedir"
)

// replaceFile leaves either the old contents or the new, whatever happens.
func replaceFile(name string, contents []byte, mode os.FileMode) error {
	path, err := homedir.Expand(name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, contents, mode) // a pipe or a device, which must not be renamed over
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if cause, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", name, cause.Err)
	} else if err != nil {
		return err
	}
	_, err = file.Write(contents)
	if err = errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, errors.Join(err, os.Remove(file.Name())))
	}
	return nil
}
