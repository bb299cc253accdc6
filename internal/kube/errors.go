package kube

import (
	"crypto/tls"
	"errors"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrOutdated says that a sync worked from a cache that was behind the server, and should simply run again.
var ErrOutdated = errors.New("overtaken by another write")

// Gone reports whether err says that an object does not exist. A 404 from a proxy,
// or for a resource that is not served, says nothing about the object.
func Gone(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name != ""
}

// IgnoreGone returns nil for an error that says that an object does not exist, and any other as it is.
func IgnoreGone(err error) error {
	if Gone(err) {
		return nil
	}
	return err
}

// NotServed reports whether err says that the server does not have the resource at all.
func NotServed(err error) bool { return apierrors.IsNotFound(err) && !Gone(err) }

// Denied reports whether err says that the credentials are not good enough.
func Denied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// BadCertificate reports whether the server's certificate is not one that the client trusts for it.
func BadCertificate(err error) bool {
	_, is := errors.AsType[*tls.CertificateVerificationError](err)
	return is
}

// OverQuota reports whether a ResourceQuota refused a request. Only the text tells that from a denial of access.
func OverQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// AgainstPolicy reports whether an admission webhook or a ValidatingAdmissionPolicy refused a request. Granting more access would not help.
func AgainstPolicy(err error) bool {
	return Refused(err) && (strings.Contains(err.Error(), "denied the request") || strings.Contains(err.Error(), "denied request"))
}

// LostRace reports whether the server refused a write only because someone else wrote first.
func LostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || Gone(err)
}

// Refused reports whether a server turned one object down, as a quota or a webhook does, and may well take the next.
func Refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// Outdated reports whether a sync failed only because it went by a cache that was behind.
func Outdated(err error) bool { return errors.Is(err, ErrOutdated) || LostRace(err) }

// Cause strips the request's URL from a connection error, which differs from one attempt to the next and helps nobody.
func Cause(err error) error {
	wrapped, ok := errors.AsType[*url.Error](err)
	if ok {
		return wrapped.Err
	}
	return err
}
