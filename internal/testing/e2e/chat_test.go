package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// postToChat gives a message of tend's to the example for a webhook, and returns the text that the chat got.
// The example must fail unless the chat answers with 200, so that tend tries again.
func postToChat(t *testing.T, message string, status int) string {
	t.Helper()
	posts := make(chan string, 1)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var post struct {
			Text string `json:"text"`
		}
		if err := json.NewDecoder(r.Body).Decode(&post); err != nil || r.URL.Path != "/secret" ||
			r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("the chat got %v %v: %v", r.URL, r.Header, err)
		}
		posts <- post.Text
		w.WriteHeader(status)
	}))
	defer chat.Close()
	address := filepath.Join(t.TempDir(), "webhook")
	must(t, os.WriteFile(address, []byte(chat.URL+"/secret\n"), 0o600))
	command := exec.Command(repository+"/examples/chat-webhook", address)
	command.Stdin, command.Env = strings.NewReader(message), []string{"PATH=" + os.Getenv("PATH")} // and no proxy
	output, err := command.CombinedOutput()
	if (err == nil) != (status == http.StatusOK) || len(posts) != 1 {
		t.Fatalf("with the answer %d, after %d posts: %v\n%s", status, len(posts), err, output)
	}
	return <-posts
}

func TestChatExampleKeepsTextAsText(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"jq", "curl"} {
		_, err := exec.LookPath(program)
		testcell.Require(t, err == nil, "needs "+program)
	}
	const message = `{"subject": "@/etc/passwd", "text": "drained: <!channel> \"fan\" & $(true)"}`
	for _, status := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		wantEqual(t, postToChat(t, message, status), "@/etc/passwd\ndrained: &lt;!channel&gt; \"fan\" &amp; $(true)")
	}
}
