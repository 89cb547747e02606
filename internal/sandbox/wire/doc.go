// Package wire is the protocol between the host ([Client]) and the guest
// ([Serve]). It runs on any reliable byte stream, in three layers.
//
// # Handshake
//
// The host sends "warmpool VERSION plain\n" or "warmpool VERSION escaped\n",
// and the guest answers "warmpool VERSION\n", each with its own version. With
// "escaped", all that the host sends afterwards is free of the byte 0x10, which
// some engines take for the start of their detach keys.
//
// # Streams
//
// The rest is a yamux session. Each stream has its own window, so a slow reader
// stalls no other call. Only the host opens streams.
//
// # Calls
//
// A stream carries one call at a time, as frames: a kind byte, a big-endian
// uint32 length and a payload. [Request] and [Reply] are CBOR maps.
//
//	host:   request  (input* end)?
//	guest:  (stdout | stderr | control)*  reply
//
// Input frames follow only if [Request.More] is set; such a stream is closed
// after the reply, and any other is reused for the next call. Small input rides in
// the request and the last output in the reply, so that a short command costs
// one write in each direction.
//
// A call is cancelled by a second call, [OpCancel], because its own stream may
// be full of unread input. A cancelled call still ends with its reply, so the
// host always knows when the guest has stopped working on it. The caller waits for
// that only so long. A late guest costs no session, but is not reset meanwhile.
//
// The host does not trust the guest: no length that it reads is allocated in
// advance, every one is bounded, and a violation ends the session.
//
// # What is frozen
//
// A later host stops an older guest's workspace, and saves its files. So these
// never change their meaning: the handshake, the frames, [OpPing], [OpCancel],
// [OpSaveLayers], [OpSaveTar], [OpFingerprint], [OpBusy], [OpStop], [OpSignal],
// [OpProcesses] and [OpOutput].
// Before version 3, OpStop ignores its Flag.
package wire
