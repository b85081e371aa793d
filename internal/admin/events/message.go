package events

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/text"
)

// Message is what the administrator is told at one time. It is the JSON that a site's command gets.
type Message struct {
	Version int     `json:"version"`
	Subject string  `json:"subject"`
	Text    string  `json:"text"`
	Events  []Event `json:"events"`
}

// mostLines bounds the events that a message's text has.
const mostLines = 100

// Line returns the event without its time and remedy.
func (e *Event) Line() string {
	switch {
	case e.Card != nil:
		isEmpty := func(s string) bool { return s == "" }
		which := strings.Join(slices.DeleteFunc([]string{e.Card.Model, e.Card.UUID}, isEmpty), ", ")
		sentence := fmt.Sprintf("%s: GPU %d %s%s", e.host(), e.Card.Index, e.Message, text.Prefixed(" · ", which))
		return text.Line(sentence)
	case e.Hosts != nil && e.Kind != Action:
		return text.Line(text.Some(e.Hosts) + ": " + e.Message)
	}
	return text.Line(e.Message)
}

// NewMessage takes at least one event.
func NewMessage(events []Event) Message {
	m := Message{Version: 1, Events: events}
	var hosts, kinds []string
	for i, e := range events {
		hosts, kinds = append(hosts, e.Hosts...), append(kinds, string(e.Kind))
		if i >= mostLines {
			continue
		}
		// Each line starts with our own text, since some mailers obey one that starts with a tilde.
		m.Text += e.Time.Local().Format(timeLayout) + "  " + e.Line() + "\n"
		if e.Remedy != "" && (i+1 == len(events) || events[i+1].Remedy != e.Remedy) {
			m.Text += "    fix: " + text.Line(e.Remedy) + "\n"
		}
	}
	if len(events) > mostLines {
		m.Text += fmt.Sprintf("and %d more; gpusensor events shows all\n", len(events)-mostLines)
	}
	subject, _, _ := strings.Cut(events[0].Line(), " · ")
	if len(events) > 1 {
		subject = fmt.Sprintf("%d events (%s)%s", len(events), strings.Join(text.Distinct(kinds), ", "),
			text.Prefixed(" on ", text.Some(text.Distinct(hosts))))
	}
	m.Subject = "gpusensor: " + text.Cut(subject, 150)
	return m
}

const sendTimeout = 30 * time.Second

// Mail sends it to one address.
func (m Message) Mail(ctx context.Context, mailer, to string) error {
	return m.Send(ctx, "", Cell{Mailer: mailer, Administrators: []string{to}})
}

// Send gives the message to the command, or else mails it as Grid Engine would. With neither it does nothing.
func (m Message) Send(ctx context.Context, command string, cell Cell) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	var program *exec.Cmd
	switch {
	case command != "":
		content, _ := json.Marshal(m)
		program = exec.CommandContext(ctx, command)
		program.Stdin = bytes.NewReader(append(content, '\n'))
	case len(cell.Administrators) > 0:
		program = exec.CommandContext(ctx, cell.Mailer, append([]string{"-s", m.Subject}, cell.Administrators...)...)
		program.Stdin = strings.NewReader(m.Text)
	default:
		return nil
	}
	program.Dir, program.WaitDelay = "/", time.Second
	// A mailer may leave a child behind to deliver, which keeps the output open.
	if output, err := program.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s: %w%s", program.Path, cmp.Or(ctx.Err(), err),
			text.Prefixed(": ", text.Cut(strings.TrimSpace(string(output)), 300)))
	}
	return nil
}
