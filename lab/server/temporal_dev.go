package server

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/decom/decom/lab/proc"
)

// productionSettings are the server's own defaults. The development server changes all but the first, which it leaves to
// the release.
var productionSettings = []string{
	"system.enableActivityEagerExecution=false",
	"system.forceSearchAttributesCacheRefreshOnRead=false",
	"frontend.namespaceRPS.visibility=10",
	"frontend.persistenceMaxQPS=2000",
	"history.persistenceMaxQPS=9000",
	"history.hostLevelCacheMaxSize=128000",
	"activity.enableStandalone=false",
}

func (t *Temporal) startDevelopmentServer(ctx context.Context) (*proc.Process, error) {
	args := []string{
		"server", "start-dev", "--ip=127.0.0.1", "--port=" + strconv.Itoa(t.port), "--ui-port=" + strconv.Itoa(t.uiPort),
		"--metrics-port=" + strconv.Itoa(t.metricsPort), "--db-filename=" + filepath.Join(t.workspace.DataDir, "temporal.db"),
		"--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL",
	}
	for _, setting := range slices.Concat(productionSettings, t.settings) {
		args = append(args, "--dynamic-config-value="+setting)
	}
	// Only newer releases know this flag.
	const noNews = "--ui-disable-news-fetch"
	help, err := exec.CommandContext(ctx, filepath.Join(t.workspace.BinDir, "temporal"), "server", "start-dev", "--help").Output()
	if err != nil {
		return nil, fmt.Errorf("run temporal: %w", err)
	}
	if bytes.Contains(help, []byte(noNews)) {
		args = append(args, noNews)
	}
	return t.workspace.start("temporal", nil, args...)
}
