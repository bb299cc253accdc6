package credential

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func tokenFor(issued time.Time, life time.Duration) string {
	claims := fmt.Appendf(nil, `{"iat":%d,"exp":%d}`, issued.Unix(), issued.Add(life).Unix())
	return "header." + base64.RawURLEncoding.EncodeToString(claims) + ".signature"
}

func secretWith(kubeconfig []byte) *corev1.Secret {
	return &corev1.Secret{Data: map[string][]byte{SecretKey: kubeconfig}}
}

func TestVersion1Kubeconfig(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/v1.kubeconfig")
	if err != nil {
		t.Fatal(err)
	}
	read, err := FromSecret(secretWith(stored), "")
	want := Credential{
		Context: "hub", Way: Way{Server: "https://192.0.2.1:6443", CA: []byte("CA")}, Namespace: "clusterset", Token: "token",
		Origin: Origin{Secret: model.Key{Namespace: "clusterset", Name: "hub"}, ClusterID: "east", OperatorServer: "https://127.0.0.1:6443"},
	}
	if err != nil || !reflect.DeepEqual(read, want) {
		t.Fatalf("got %+v, %v", read, err)
	}
	written, err := read.Kubeconfig()
	if err != nil || string(written) != string(stored) {
		t.Errorf("it is written as %s, %v", written, err)
	}
}

func TestABrokenKubeconfigIsNotQuoted(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "users: hunter2", "{current-context: gone}"} {
		_, err := FromSecret(secretWith([]byte(text)), "")
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestFaultOf(t *testing.T) {
	t.Parallel()
	refusal := apierrors.NewUnauthorized("")
	current, old := tokenFor(time.Now(), time.Hour), tokenFor(time.Now().Add(-2*time.Hour), time.Hour)
	for _, test := range []struct {
		err   error
		token string
		want  Fault
	}{
		{nil, old, ""},
		{refusal, old, Expired},
		{refusal, current, Revoked},
		{refusal, "not a JWT", Revoked},
		{apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no")), current, Denied},
		{errors.New("connection refused"), old, Unreachable},
	} {
		got := FaultOf(test.err, test.token)
		if got != test.want {
			t.Errorf("%v: got %q, want %q", test.err, got, test.want)
		}
	}
}

func TestATokenIsDueEarlyThoughTheHubsClockIsAhead(t *testing.T) {
	t.Parallel()
	for _, ahead := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			r := &keeper{}
			token := tokenFor(time.Now().Add(ahead), 10*time.Minute)
			dueAtOnce := r.isDue(token)
			time.Sleep(time.Minute)
			if dueAtOnce || !r.isDue(token) || r.isDue("one that never ends") {
				t.Errorf("with the hub ahead by %s, it is due at once: %t", ahead, dueAtOnce)
			}
		})
	}
}
