/*
 * amqp_endpoints.c
 *		Turns a link's URL and options into the fields of open, begin and attach.
 */
#include "transport/amqp_endpoints.h"

#include <stdio.h>
#include <stdlib.h>

#include <proton/logger.h>

#include "transport/amqp_frame.h"

/* RabbitMQ counts in whole seconds, and would round a shorter interval down to none. */
#define MIN_HEARTBEAT_MS 1000

/* Proton would print its warnings about the broker on standard error. */
static void
discard_log(intptr_t context, pn_log_subsystem_t subsystem, pn_log_level_t level, const char *text)
{
	(void) context;
	(void) subsystem;
	(void) level;
	(void) text;
}

/* Proton asks the broker for a heartbeat in half this time. */
static pn_millis_t
idle_timeout(const SemsgLinkOptions *options)
{
	if (options->heartbeat_ms <= 0)
		return 0;
	return 2 * (pn_millis_t) (options->heartbeat_ms < MIN_HEARTBEAT_MS ? MIN_HEARTBEAT_MS
																	   : options->heartbeat_ms);
}

static pn_link_t *
open_link(pn_session_t *session, const char *name, const SemsgLinkOptions *options)
{
	pn_link_t *link = options->receiver ? pn_receiver(session, name) : pn_sender(session, name);
	pn_terminus_t *terminus;

	if (!link)
		return NULL;
	terminus = options->receiver ? pn_link_source(link) : pn_link_target(link);
	if (pn_terminus_set_address(terminus, options->address) != 0)
		return NULL;

	/* RabbitMQ declares such a queue, and unless told otherwise loses it when it restarts. */
	if (strncmp(options->address, "/queue/", strlen("/queue/")) == 0)
		pn_terminus_set_durability(terminus, PN_CONFIGURATION);
	pn_link_set_snd_settle_mode(link, PN_SND_UNSETTLED);
	pn_link_set_rcv_settle_mode(link, PN_RCV_FIRST);
	pn_link_open(link);
	return link;
}

pn_link_t *
semsg_amqp_open_endpoints(pn_connection_driver_t *driver, const SemsgUrl *url,
						  const SemsgLinkOptions *options)
{
	char hostname[sizeof("vhost:") + sizeof(url->virtual_host)];
	pn_session_t *session;
	pn_link_t *link = NULL;
	char *name;

	/* Some brokers drop the older of two connections with one name. */
	if (asprintf(&name, "%s%s", options->client_id, options->probe ? "-probe" : "") < 0)
		return NULL;
	(void) snprintf(hostname, sizeof(hostname), "%s%s", url->virtual_host[0] ? "vhost:" : "",
					url->virtual_host[0] ? url->virtual_host : url->host);
	pn_logger_set_log_sink(pn_transport_logger(driver->transport), discard_log, 0);
	pn_transport_set_max_frame(driver->transport, SEMSG_AMQP_MAX_FRAME);
	pn_transport_set_idle_timeout(driver->transport, idle_timeout(options));
	pn_connection_set_container(driver->connection, name);
	pn_connection_set_hostname(driver->connection, hostname);
	pn_connection_open(driver->connection);

	session = pn_session(driver->connection);
	if (session)
	{
		pn_session_open(session);
		link = open_link(session, name, options);
	}
	free(name);
	return link;
}
