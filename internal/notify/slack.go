package notify

import (
	"fmt"
	"strings"

	"github.com/decom/decom/internal/teardown"
)

// slackMessage is the body of an incoming webhook. Formatting and previews are off, so that text from a cluster stays text.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// slackEscapes are for the three characters with which Slack writes mentions and links even without formatting.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func forSlack(n teardown.Notification) slackMessage {
	lines := []string{fmt.Sprintf("Machine %s of cluster %s %s", n.Machine.Target, n.Machine.Cluster, headline(n)), "Cause: " + n.Cause.String()}
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+": "+teardown.Clip(text, 1000))
		}
	}
	if n.Blocker != nil {
		add("Problem", n.Blocker.What)
		add("Fix", n.Blocker.Fix)
	}
	if receipt := n.Receipt; receipt != nil {
		add("Stopped", receipt.Stopped)
		add("Left over", teardown.Some(receipt.Leftovers))
		var pods []string
		for _, pod := range receipt.ForcedPods {
			pods = append(pods, pod.Name)
		}
		add("Forced Pods", teardown.Some(pods))
	}
	add("Run", n.Command)
	add("History", n.Link)
	for i, line := range lines {
		lines[i] = slackEscapes.Replace(teardown.OneLine(line))
	}
	return slackMessage{Text: strings.Join(lines, "\n")}
}

func headline(n teardown.Notification) string {
	switch receipt := n.Receipt; {
	case n.Event == teardown.EventNeedsApproval:
		return "needs approval"
	case n.Blocker != nil:
		return fmt.Sprintf("is blocked at %s (%s)", n.Step, n.Blocker.Reason)
	case n.Event == teardown.EventLeftOver:
		return "has left something over"
	case receipt != nil && receipt.Stopped != "":
		return "had its run stopped early"
	case receipt != nil && receipt.VM != nil && receipt.VM.State == teardown.Gone:
		return "is out of service, and VM " + receipt.VM.ID + " is gone"
	}
	return "has finished its run"
}
