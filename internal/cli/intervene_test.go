package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMistypedInterventionIsAUsageError(t *testing.T) {
	isolate(t)
	for phrase, args := range map[string][]string{
		"pause needs the name of one Machine":   {"pause"},
		"approve needs the name of one Machine": {"approve", "a", "b"},
		"and of the step":                       {"skip", "drain", "--reason", "x"},
		`"drian" is not a step`:                 {"skip", "cp-1", "drian", "--reason", "x"},
		"give one with --reason":                {"skip", "cp-1", "drain", "--reason", " "},
		"shorten it to 500":                     {"retry", "cp-1", "--reason", strings.Repeat("x", 501)},
		"is not the name of a Machine":          {"resume", "CP 1"},
		"is not text or json":                   {"resume", "cp-1", "-o", "yaml"},
	} {
		var stdout, stderr strings.Builder
		assert.Equal(t, exitUsage, Main(args, &stdout, &stderr), args)
		assert.Contains(t, stderr.String(), phrase)
		assert.Empty(t, stdout.String())
	}
}

func TestOnlyStepsThatCanBeSkippedAreCompleted(t *testing.T) {
	var stdout, stderr strings.Builder
	assert.Zero(t, Main([]string{"__complete", "skip", "cp-1", ""}, &stdout, &stderr))
	assert.Equal(t, "detach-lb\nreboot\ndrain\ndestroy-vm\ndelete-nics\nprune-etcd\nrestore\n:4\n", stdout.String())
}
