package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// canAsk returns nil if somebody could answer the command's question.
func canAsk(command *cobra.Command) error {
	if stdin, ok := command.InOrStdin().(*os.File); !ok || !term.IsTerminal(int(stdin.Fd())) {
		return usagef("%s asks first, but standard input is not a terminal. Fix: pass --yes", command.Name())
	}
	return nil
}

// agrees asks a question. Anything but a yes is a no, and so is an interrupt.
func agrees(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	if _, err := io.WriteString(out, printable(question)); err != nil {
		return false
	}
	answered := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(in)
		lines.Scan()
		answered <- strings.ToLower(strings.TrimSpace(lines.Text()))
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	}
}
