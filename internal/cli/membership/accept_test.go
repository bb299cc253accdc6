package membership

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub/credential"

	"golang.org/x/text/encoding/unicode"
)

func TestAnInvitationIsReadHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/invitation-v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	text := string(stored)
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, saved := range map[string]string{"plain": text, "CRLF": windows, "BOM": "\ufeff" + text, "UTF-16": wide, "a document": "# west\n---\n" + text} {
		read, err := ReadInvitation(strings.NewReader(saved))
		got := fmt.Sprintln(
			read.ClusterID,
			read.Secret,
			read.Server,
			read.Namespace,
			read.Life.Duration,
			credential.ClaimsOf(read.Token).BoundTo.Key,
			err,
		)
		if want := "west clusterset/hub https://192.0.2.1:6443 clusterset 168h0m0s clusterset/clusterset-invitation.west <nil>\n"; got != want {
			t.Errorf("%s: got %q", name, got)
		}
	}
	for saved, cause := range map[string]string{
		"":                 "not a whole Secret",
		"hunter2: [":       "not a whole Secret",
		text[:len(text)/2]: "not a whole Secret",
		text + strings.Repeat("#", maxInvitationBytes):               "past the limit",
		`{kind: Secret, stringData: {kubeconfig: "users: hunter2"}}`: "no readable kubeconfig",
		`{kind: Secret, stringData: {kubeconfig: "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: hunter2}}]}"}}`: "no invitation",
	} {
		_, err := ReadInvitation(strings.NewReader(saved))
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30q: got %v, want %q", saved, err, cause)
		}
	}
}
