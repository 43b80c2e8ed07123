package server

import (
	"errors"
	"os"
	"path/filepath"
)

// LoseDatabase stops the server and deletes its database, so that the next Start knows of no run.
func (t *Temporal) LoseDatabase() error {
	t.Stop()
	database := filepath.Join(t.workspace.DataDir, "temporal.db")
	databaseErr := os.Remove(database)
	walErr := os.RemoveAll(database + "-wal")
	shmErr := os.RemoveAll(database + "-shm")
	return errors.Join(databaseErr, walErr, shmErr)
}
