/* Sends a request that is encoded already over one of librdkafka's connections.
 *
 * librdkafka's public interface cannot do that, so this uses its inner headers, and Cargo.toml pins
 * their version. All that millrace assumes of them is in this file. */

#include "rdkafka_int.h"
#include "rdkafka_broker.h"

/* The start of `Receiver` in native.rs. */
struct receiver {
    void (*call)(struct receiver *self, int error, const void *body, size_t length);
};

/* A reference to the broker if it is connected. Otherwise null, and it begins to connect. */
static rd_kafka_broker_t *connected_broker(rd_kafka_t *client, int32_t id) {
    rd_kafka_rdlock(client);
    rd_kafka_broker_t *broker =
        rd_kafka_broker_find_by_nodeid0(client, id, RD_KAFKA_BROKER_STATE_UP, rd_true);
    rd_kafka_rdunlock(client);
    return broker;
}

/* The newest version up to `newest` that the broker has of a request, or a negative error. */
int millrace_version(rd_kafka_t *client, int32_t id, int16_t key, int16_t oldest, int16_t newest) {
    rd_kafka_broker_t *broker = connected_broker(client, id);
    if (!broker)
        return RD_KAFKA_RESP_ERR__TRANSPORT;
    int version = rd_kafka_broker_ApiVersion_supported(broker, key, oldest, newest, NULL);
    rd_kafka_broker_destroy(broker);
    return version < 0 ? RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE : version;
}

static void on_response(rd_kafka_t *client, rd_kafka_broker_t *broker, rd_kafka_resp_err_t error,
                        rd_kafka_buf_t *response, rd_kafka_buf_t *request, void *opaque) {
    struct receiver *receiver = opaque;
    size_t length = error || !response ? 0 : rd_slice_remains(&response->rkbuf_reader);
    const void *body = length ? rd_slice_ensure_contig(&response->rkbuf_reader, length) : NULL;
    receiver->call(receiver, error, body, length);
}

/* Copies `body` and sends it, with no retry. The receiver is called once, on any thread: with the
 * response, or with none when the connection fails or `socket.timeout.ms` has passed. */
void millrace_send(rd_kafka_t *client, int32_t id, int16_t key, int16_t version, int is_flexible,
                   const void *body, size_t length, struct receiver *receiver) {
    rd_kafka_broker_t *broker = connected_broker(client, id);
    if (!broker) {
        receiver->call(receiver, RD_KAFKA_RESP_ERR__TRANSPORT, NULL, 0);
        return;
    }
    rd_kafka_buf_t *request = rd_kafka_buf_new_request0(broker, key, 1, length, is_flexible);
    /* A flexible body ends with an empty list of tags, which librdkafka adds by itself. */
    rd_kafka_buf_write(request, body, is_flexible ? length - 1 : length);
    rd_kafka_buf_ApiVersion_set(request, version, 0);
    request->rkbuf_max_retries = RD_KAFKA_REQUEST_NO_RETRIES;
    rd_kafka_broker_buf_enq_replyq(broker, request, RD_KAFKA_NO_REPLYQ, on_response, receiver);
    rd_kafka_broker_destroy(broker);
}
