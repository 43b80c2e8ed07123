package server

import (
	"errors"
	"os"
	"path/filepath"
)

// LoseDatabase stops the server and deletes its database, so that the next Start knows of no run.
func (t *Temporal) LoseDatabase() error {
	t.Stop()
	database := filepath.Join(t.site.DataDir, "temporal.db")
	return errors.Join(os.Remove(database), os.RemoveAll(database+"-wal"), os.RemoveAll(database+"-shm"))
}
