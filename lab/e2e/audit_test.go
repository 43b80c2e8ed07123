//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/decom/decom/lab"
)

// evidence is text that decom produced.
type evidence struct {
	mu    sync.Mutex
	texts []sourcedText
}

type sourcedText struct{ source, text string }

// outputs has what commands printed, which includes the heartbeats of blocked steps, and histories has the runs.
var outputs, histories evidence

func (e *evidence) keep(source, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.texts = append(e.texts, sourcedText{source, text})
}

// keepMessage uses the wire form, in which payloads are plain text. Temporal's JSON has them in base64.
func (e *evidence) keepMessage(source string, message proto.Message) error {
	wire, err := proto.Marshal(message)
	e.keep(source, string(wire))
	return err
}

// keepRuns keeps the history of every run in a Temporal, and its description, which has memo and heartbeats.
func (e *evidence) keepRuns(ctx context.Context, server temporalclient.Client) error {
	for request := (&workflowservice.ListWorkflowExecutionsRequest{}); ; {
		page, err := server.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, info := range page.GetExecutions() {
			id, runID := info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()
			history, err := readHistory(ctx, server, id, runID)
			if err != nil {
				return err
			}
			description, err := server.DescribeWorkflow(ctx, id, runID)
			if err != nil {
				return err
			}
			if err := errors.Join(e.keepMessage("the history of "+id, history), e.keepMessage("the description of "+id, description.RawResponse)); err != nil {
				return err
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

func (e *evidence) keepLogs() error {
	paths, err := filepath.Glob(filepath.Join(shared.LogDir, "decom-*.log"))
	for _, path := range paths {
		text, readErr := os.ReadFile(path)
		e.keep(path, string(text))
		err = errors.Join(err, readErr)
	}
	return err
}

// containing returns the sources that hold any of the strings.
func (e *evidence) containing(needles ...string) []string {
	var sources []string
	for _, kept := range e.texts {
		for _, needle := range needles {
			if strings.Contains(kept.text, needle) {
				sources = append(sources, kept.source)
				break
			}
		}
	}
	return sources
}

// auditOutput runs after the last test, and fails if a credential or a panic is in anything that decom produced.
func auditOutput(ctx context.Context, everyTestRan bool) error {
	var logs evidence
	if err := errors.Join(logs.keepLogs(), histories.keepRuns(ctx, temporal)); err != nil {
		return fmt.Errorf("collect decom's output: %w", err)
	}
	secrets := shared.Secrets()
	faults := []error{expect(len(secrets) > 0, "the lab names no secrets")}
	for kind, kept := range map[string]*evidence{"log": &logs, "history": &histories, "command's output": &outputs} {
		leaks, panics := kept.containing(secrets...), kept.containing("panic:", "PanicError")
		faults = append(faults,
			expect(len(leaks) == 0, "a credential is in %q", leaks),
			expect(len(panics) == 0, "a panic is in %q", panics),
			// Finding what must be there shows that the search could have found a secret.
			expect(!everyTestRan || len(kept.containing("recorded VM ")) > 0, "no %s with a step's outcome was searched", kind))
	}
	fmt.Printf("Searched %d logs, %d histories and descriptions, and %d outputs for %d secrets.\n",
		len(logs.texts), len(histories.texts), len(outputs.texts), len(secrets))
	return errors.Join(faults...)
}

// auditPermissions runs after the last test, and fails if decom lacked a permission, even one that it did without.
func auditPermissions() error {
	faults, _, err := shared.Forbidden()
	return errors.Join(err, expect(len(faults) == 0, "deploy/chart/templates/_permissions.tpl lacks a rule:\n%s", strings.Join(faults, "\n")))
}

func TestTheAuditSeesWhatRBACRefuses(t *testing.T) {
	result := decomWith(t, shared.DecomWith().As(lab.Nobody).ExpectingForbidden(), "release", "-n", "default", "refused")
	requireRefusal(t, result, "is forbidden")
	eventually(t, "the API server has logged it", func() error {
		_, provoked, err := shared.Forbidden()
		found := slices.ContainsFunc(provoked, func(refusal string) bool { return strings.HasSuffix(refusal, "/namespaces/default/machines/refused") })
		return errors.Join(err, expect(found, "the refusals are %q", provoked))
	})
}

func TestTheAuditFindsAKeyInsideAPayload(t *testing.T) {
	leaked := shared.NewAccount("leaked")
	var kept evidence
	for source, value := range map[string]string{"leak": "signed with " + leaked.Secret, "clean": "signed"} {
		payload, err := converter.GetDefaultDataConverter().ToPayload(value)
		require.NoError(t, err)
		require.NoError(t, kept.keepMessage(source, &commonpb.Payloads{Payloads: []*commonpb.Payload{payload}}))
	}
	require.Equal(t, []string{"leak"}, kept.containing(shared.Secrets()...))
}
