// Written by `regenerate`. Do not edit.
items! {
    struct fi_tx_attr { caps mode op_flags msg_order comp_order inject_size size iov_limit
        rma_iov_limit tclass }
    struct fi_rx_attr { caps mode op_flags msg_order comp_order total_buffered_recv size
        iov_limit }
    struct fi_ep_attr { type_ protocol protocol_version max_msg_size msg_prefix_size
        max_order_raw_size max_order_war_size max_order_waw_size mem_tag_format tx_ctx_cnt rx_ctx_cnt
        auth_key_size auth_key }
    struct fi_domain_attr { domain name threading control_progress data_progress resource_mgmt
        av_type mr_mode mr_key_size cq_data_size cq_cnt ep_cnt tx_ctx_cnt rx_ctx_cnt max_ep_tx_ctx
        max_ep_rx_ctx max_ep_stx_ctx max_ep_srx_ctx cntr_cnt mr_iov_limit caps mode auth_key
        auth_key_size max_err_data mr_cnt tclass }
    struct fi_fabric_attr { fabric name prov_name prov_version api_version }
    struct fi_info { next caps mode addr_format src_addrlen dest_addrlen src_addr dest_addr
        handle tx_attr rx_attr ep_attr domain_attr fabric_attr nic }
    struct fi_ops { size close bind control ops_open tostr ops_set }
    struct fid { fclass context ops }
    struct fi_ops_fabric { size domain passive_ep eq_open wait_open trywait domain2 }
    struct fid_fabric { fid ops api_version }
    struct fi_eq_attr { size flags wait_obj signaling_vector wait_set }
    struct fi_eq_err_entry { fid context data err prov_errno err_data err_data_size }
    struct fi_eq_cm_entry { fid info data }
    struct fi_ops_eq { size read readerr write sread strerror }
    struct fid_eq { fid ops }
    struct fi_cq_data_entry { op_context flags len buf data }
    struct fi_cq_err_entry { op_context flags len buf data tag olen err prov_errno err_data
        err_data_size }
    struct fi_cq_attr { size flags format wait_obj signaling_vector wait_cond wait_set }
    struct fi_ops_cq { size read readfrom readerr sread sreadfrom signal strerror }
    struct fid_cq { fid ops }
    struct fi_av_attr { type_ rx_ctx_bits count ep_per_node name map_addr flags }
    struct fi_ops_av { size insert insertsvc insertsym remove lookup straddr av_set }
    struct fid_av { fid ops }
    struct fid_mr { fid mem_desc key }
    struct fi_ops_domain { size av_open cq_open endpoint scalable_ep cntr_open poll_open
        stx_ctx srx_ctx query_atomic query_collective endpoint2 }
    struct fi_ops_mr { size reg regv regattr }
    struct fid_domain { fid ops mr }
    struct fi_msg { msg_iov desc iov_count addr context data }
    struct fi_ops_ep { size cancel getopt setopt tx_ctx rx_ctx rx_size_left tx_size_left }
    struct fi_ops_msg { size recv recvv recvmsg send sendv sendmsg inject senddata injectdata }
    struct fid_ep { fid ops cm msg rma tagged atomic collective }
    struct fid_pep { fid ops cm }
    struct fi_ops_cm { size setname getname getpeer connect listen accept reject shutdown join }
    struct fi_rma_iov { addr len key }
    struct fi_msg_rma { msg_iov desc iov_count addr rma_iov rma_iov_count context data }
    struct fi_ops_rma { size read readv readmsg write writev writemsg inject writedata
        injectdata }
    const { FI_MAJOR_VERSION FI_MINOR_VERSION FI_MSG FI_RMA FI_READ FI_WRITE FI_RECV FI_SEND
        FI_REMOTE_READ FI_REMOTE_WRITE FI_REMOTE_CQ_DATA FI_COMPLETION FI_INJECT FI_INJECT_COMPLETE
        FI_DELIVERY_COMPLETE FI_SOURCE FI_MR_LOCAL FI_MR_VIRT_ADDR FI_MR_ALLOCATED FI_MR_PROV_KEY
        FI_MR_ENDPOINT FI_ORDER_SAS FI_CONTEXT FI_RX_CQ_DATA FI_CONTEXT2 FI_EOTHER FI_ETOOSMALL
        FI_EOPBADSTATE FI_EAVAIL FI_EBADFLAGS FI_ENOEQ FI_EDOMAIN FI_ENOCQ FI_ECRC FI_ETRUNC FI_ENOKEY
        FI_ENOAV FI_EOVERRUN FI_ENORX FI_ERRNO_MAX FI_FORMAT_UNSPEC FI_SOCKADDR FI_SOCKADDR_IN
        FI_SOCKADDR_IN6 FI_SOCKADDR_IB FI_ADDR_PSMX FI_ADDR_GNI FI_ADDR_BGQ FI_ADDR_MLX FI_ADDR_STR
        FI_ADDR_PSMX2 FI_ADDR_IB_UD FI_ADDR_EFA FI_ADDR_PSMX3 FI_ADDR_OPX FI_ADDR_CXI FI_AV_UNSPEC
        FI_AV_MAP FI_AV_TABLE FI_PROGRESS_UNSPEC FI_PROGRESS_AUTO FI_PROGRESS_MANUAL FI_THREAD_UNSPEC
        FI_THREAD_SAFE FI_THREAD_FID FI_THREAD_DOMAIN FI_THREAD_COMPLETION FI_THREAD_ENDPOINT
        FI_RM_UNSPEC FI_RM_DISABLED FI_RM_ENABLED FI_EP_UNSPEC FI_EP_MSG FI_EP_DGRAM FI_EP_RDM
        FI_EP_SOCK_STREAM FI_EP_SOCK_DGRAM FI_GETFIDFLAG FI_SETFIDFLAG FI_GETOPSFLAG FI_SETOPSFLAG
        FI_ALIAS FI_GETWAIT FI_ENABLE FI_BACKLOG FI_GET_RAW_MR FI_MAP_RAW_MR FI_UNMAP_KEY FI_QUEUE_WORK
        FI_CANCEL_WORK FI_FLUSH_WORK FI_REFRESH FI_DUP FI_GETWAITOBJ FI_GET_VAL FI_SET_VAL
        FI_EXPORT_FID FI_WAIT_NONE FI_WAIT_UNSPEC FI_WAIT_SET FI_WAIT_FD FI_WAIT_MUTEX_COND
        FI_WAIT_YIELD FI_WAIT_POLLFD FI_NOTIFY FI_CONNREQ FI_CONNECTED FI_SHUTDOWN FI_MR_COMPLETE
        FI_AV_COMPLETE FI_JOIN_COMPLETE FI_CQ_FORMAT_UNSPEC FI_CQ_FORMAT_CONTEXT FI_CQ_FORMAT_MSG
        FI_CQ_FORMAT_DATA FI_CQ_FORMAT_TAGGED FI_CQ_COND_NONE FI_CQ_COND_THRESHOLD }
}
