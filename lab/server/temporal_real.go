package server

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/tools"
)

//go:embed temporal_real.yaml
var realConfiguration string

func (t *Temporal) provideRealServer(ctx context.Context, progress io.Writer) (err error) {
	if _, err := tools.Ensure(ctx, progress, tools.TemporalServer, tools.TemporalSQLTool); err != nil {
		return err
	}
	t.Database, err = newPostgreSQL(ctx, t.workspace, progress)
	return err
}

// startRealServer runs all four of the server's services in one process.
func (t *Temporal) startRealServer(ctx context.Context) (*proc.Process, error) {
	if err := t.Database.Start(ctx); err != nil {
		return nil, err
	}
	// The configuration is written last, so it shows that the schema is there.
	configuration := filepath.Join(t.workspace.DataDir, "temporal.yaml")
	if _, err := os.Stat(configuration); err != nil {
		if err := t.applySchema(ctx); err != nil {
			return nil, err
		}
		if err := t.configure(configuration); err != nil {
			return nil, err
		}
	}
	process, err := t.workspace.start(string(tools.TemporalServer), nil, "--config-file", configuration, "--allow-no-auth", "start")
	if err != nil {
		return nil, err
	}
	return process, process.Await(ctx, t.registerNamespace)
}

func (t *Temporal) applySchema(ctx context.Context) error {
	for database, schema := range map[string]string{"temporal": "postgresql/v12/temporal", "temporal_visibility": "postgresql/v12/visibility"} {
		for _, command := range [][]string{{"create-database"}, {"setup-schema", "--version=0.0"}, {"update-schema", "--schema-name=" + schema}} {
			connection := []string{"--plugin=postgres12", "--endpoint=127.0.0.1", "--port=" + strconv.Itoa(t.Database.port), "--user=" + databaseUser, "--database=" + database}
			workspace := t.workspace
			workspace.Env = []string{"SQL_PASSWORD=" + t.Database.password}
			process, err := workspace.start(string(tools.TemporalSQLTool), nil, append(connection, command...)...)
			if err == nil {
				err = process.Wait(ctx)
			}
			if err != nil {
				return fmt.Errorf("apply Temporal's schema: %w", err)
			}
		}
	}
	return nil
}

func (t *Temporal) configure(path string) error {
	dynamicPath, dynamic := filepath.Join(t.workspace.DataDir, "dynamic.yaml"), ""
	for _, setting := range t.settings {
		key, value, _ := strings.Cut(setting, "=")
		dynamic += fmt.Sprintf("%s: [{value: %s}]\n", key, value)
	}
	var text strings.Builder
	err := template.Must(template.New("").Parse(realConfiguration)).Execute(&text, struct {
		Port, MetricsPort, DatabasePort int
		Inner                           [7]int
		User, Password, DynamicPath     string
	}{t.port, t.metricsPort, t.Database.port, t.innerPorts, databaseUser, t.Database.password, dynamicPath})
	if err != nil {
		return err
	}
	if err := os.WriteFile(dynamicPath, []byte(dynamic), 0o600); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text.String()), 0o600)
}

// registerNamespace gives the namespace the development server's retention.
func (t *Temporal) registerNamespace(ctx context.Context) error {
	temporal, err := t.Dial(ctx)
	if err != nil {
		return err
	}
	defer temporal.Close()
	_, err = temporal.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: client.DefaultNamespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	if errors.As(err, new(*serviceerror.NamespaceAlreadyExists)) {
		return nil
	}
	return err
}

// hasHistoryService asks about a run, since the frontend answers before the other services have joined it.
func hasHistoryService(ctx context.Context, temporal client.Client) error {
	_, err := temporal.DescribeWorkflow(ctx, "lab-probe", "")
	if errors.As(err, new(*serviceerror.NotFound)) {
		return nil
	}
	return err
}
